"""The window on a screen of its own, and the tray on a bus of its own."""

import json
import os
import queue
import subprocess
import threading
from contextlib import ExitStack, suppress

import pytest
from jeepney import (
    DBusAddress,
    HeaderFields,
    MatchRule,
    MessageType,
    Properties,
    new_method_call,
    new_method_return,
    new_signal,
)
from jeepney.bus_messages import message_bus
from jeepney.io.blocking import open_dbus_connection

from duscode.testing import call
from duscode_desktop.preferences import colours
from tests.support import need
from tests.window import start_daemon

NOTIFICATIONS = "org.freedesktop.Notifications"
BUS = """<busconfig><type>session</type><listen>unix:tmpdir=/tmp</listen>
<policy context="default"><allow send_destination="*"/><allow receive_sender="*"/><allow own="*"/></policy>
</busconfig>"""  # with no services, so that it starts none of this computer's


@pytest.fixture
def stack(dus):
    dus.use("daemon", "webui", "desktop", "manage", "history", "headless", "chat", "files", "modes", "guards")
    dus.configure(model="custom/scripted", retries=0)
    dus.server  # noqa: B018
    with ExitStack() as stack:
        yield stack
        dus.cli("ui", "--quit")
        dus.cli("daemon", "stop", "--force")


def run(stack, *command, **options):
    process = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options))
    stack.callback(process.terminate)
    return process


@pytest.fixture
def screen(dus, stack):
    need("chromium")
    dus.env["DISPLAY"] = ":" + run(stack, need("Xvfb"), "-displayfd", "1", "-nolisten", "tcp").stdout.readline().strip()
    bus = run(stack, need("dbus-daemon"), f"--config-file={dus.write('../bus.conf', BUS)}", "--print-address")
    dus.env["DBUS_SESSION_BUS_ADDRESS"] = bus.stdout.readline().strip()
    run(stack, need("openbox"), env=dus.env)

    def xdotool(*words):
        return subprocess.run([need("xdotool"), *words], env=dus.env, capture_output=True, text=True).stdout.split()

    dus.wait_for(lambda: xdotool("get_num_desktops"))
    xdotool.windows = lambda title="Duscode": xdotool("search", "--onlyvisible", "--name", title)
    return xdotool


class Panel:
    """A desktop's side: it holds the tray, and shows notifications."""

    def __init__(self, stack, address):
        self.bus, self.asker = (stack.enter_context(open_dbus_connection(address)) for _ in range(2))
        self.calls = queue.Queue()
        for name in ("org.kde.StatusNotifierWatcher", NOTIFICATIONS):
            with self.bus.filter(MatchRule(type="method_call"), bufsize=9) as early:
                self.bus.send_and_get_reply(message_bus.RequestName(name))
            for message in early:
                self._take(message)
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self):
        with suppress(OSError, ValueError):
            while True:
                self._take(self.bus.receive())

    def _take(self, message):
        if message.header.message_type == MessageType.method_call:
            member = message.header.fields[HeaderFields.member]
            self.bus.send(new_method_return(message, *(("u", (7,)) if member == "Notify" else ())))
            self.calls.put((member, message.body))

    def next(self, wanted):
        while (found := self.calls.get(timeout=30))[0] != wanted:
            pass
        return found[1]

    def ask(self, message):
        reply = self.asker.send_and_get_reply(message, timeout=30)
        assert reply.header.message_type == MessageType.method_return, reply.body
        return reply.body


def test_one_window_that_is_raised_toggled_and_closed_while_work_goes_on(dus, screen):
    assert "dus ui" in dus.cli("show").stderr
    assert (opened := dus.cli("ui")).returncode == 0, opened.stderr
    [window] = dus.wait_for(lambda: screen.windows("New session.*Duscode"))
    assert "-m duscode ui\n" in (dus.home / ".local/share/applications/duscode.desktop").read_text()
    screen("windowminimize", "--sync", window)
    dus.wait_for(lambda: not screen.windows())
    dus.cli("ui")
    assert dus.wait_for(screen.windows) == [window]

    asked, go_on = threading.Event(), threading.Event()
    dus.server.script(lambda request: asked.set() or (go_on.wait(60) and "Finished."))
    screen("windowactivate", "--sync", window, "type", "Work\r")
    assert asked.wait(30)
    dus.cli("toggle")
    dus.wait_for(lambda: not screen.windows())
    go_on.set()
    dus.wait_for(lambda: [one["outcome"] for one in json.loads(dus.cli("sessions", "--json").stdout)] == ["done"])
    dus.cli("toggle")
    [window] = dus.wait_for(lambda: screen.windows("Work.*Duscode"))

    screen("windowactivate", "--sync", window, "type", "A draft")
    assert dus.cli("daemon", "restart").returncode == 0
    dus.wait_for(lambda: screen("key", "Return") or b"A draft" in dus.server.requests[-1].body, 60)


def test_the_tray_shows_what_needs_you_and_a_notification_opens_it(dus, stack, screen):
    start_daemon(dus)
    assert dus.cli("ui", "--hidden").returncode == 0
    panel = Panel(stack, dus.env["DBUS_SESSION_BUS_ADDRESS"])  # as at login, it comes later than we do
    [name] = panel.next("RegisterStatusNotifierItem")
    item = DBusAddress("/StatusNotifierItem", name, "org.kde.StatusNotifierItem")
    assert panel.ask(Properties(item).get_all())[0]["Status"] == ("s", "Active")
    assert not screen.windows()

    dus.server.script(call("write_file", path="<b>.txt", content="x", reason="Asked"))
    master, slave = os.openpty()
    stack.callback(os.close, master), stack.callback(os.close, slave)
    dus.spawn("send", "Write it", stdin=slave, stderr=slave)
    title, text = panel.next("Notify")[3:5]
    assert (title, text) == ("Needs you: repo", "Write it\nwrite_file &lt;b&gt;.txt")
    assert panel.ask(Properties(item).get("Status")) == (("s", "NeedsAttention"),)

    notifier = DBusAddress("/org/freedesktop/Notifications", interface=NOTIFICATIONS)
    panel.asker.send(new_signal(notifier, "ActionInvoked", "us", (7, "default")))
    [window] = dus.wait_for(lambda: screen.windows("Write it.*Duscode"), 60)
    dus.wait_for(lambda: screen("windowactivate", "--sync", window, "key", "alt+1") or (dus.repo / "<b>.txt").exists())
    assert panel.next("CloseNotification") == (7,)
    assert panel.ask(Properties(item).get("Status")) == (("s", "Active"),)

    menu = DBusAddress("/Menu", name, "com.canonical.dbusmenu")
    entries = panel.ask(new_method_call(menu, "GetLayout", "iias", (0, -1, [])))[1][2]
    [leave] = [id for _, (id, about, _) in entries if about["label"][1].startswith("Quit")]
    panel.ask(new_method_call(menu, "Event", "isvu", (leave, "clicked", ("i", 0), 0)))
    dus.wait_for(lambda: not panel.ask(message_bus.NameHasOwner(name))[0] and not screen.windows())
    assert dus.cli("ping").returncode == 0


def test_with_no_display_it_starts_the_daemon_and_prints_the_address(dus, stack):
    assert dus.cli("ui").stdout.startswith("http://127.0.0.1:")
    assert dus.cli("ping").returncode == 0


def test_autostart(dus):
    dus.use("desktop")
    entry = dus.home / ".config/autostart/duscode.desktop"
    assert dus.command("window settings --autostart on")["data"]["autostart"] == "on"
    assert "duscode ui --hidden\n" in entry.read_text()
    dus.command("window settings --autostart off")
    assert not entry.exists()


@pytest.mark.parametrize(
    ("written", "usable"),
    [
        ({"light": {"primary": "#111111"}, "dark": {"primary": "#eeeeee"}}, True),
        ({"primary": {"light": "#111111", "dark": "#eeeeee", "default": "#eeeeee"}}, True),
        ({"primary": {"light": {"color": "#111111"}, "dark": {"color": "#eeeeee"}}}, True),
        ({"primary": {"light": "url(x)", "dark": "#eeeeee"}}, False),
        ({"primary": "#111111"}, False),
        ([], False),
    ],
)
def test_colours(tmp_path, written, usable):
    (file := tmp_path / "colours.json").write_text(json.dumps({"colors": written}))
    assert colours(file) == ({"light": {"primary": "#111111"}, "dark": {"primary": "#eeeeee"}} if usable else None)
