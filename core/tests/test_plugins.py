import json
import os
import sys

import pytest

from core.tests.kit import plugin, with_tools
from duscode.api import Deferred, UsageError
from duscode.testing import call


def install(dus, name, source, essential=False):
    """Lays a distribution out as an installer would."""
    site = dus.root / "site"
    (info := site / f"{name}-1.0.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
    groups = ["duscode.plugins", *["duscode.essential"] * essential]
    (info / "entry_points.txt").write_text("".join(f"[{group}]\n{name} = {name}\n" for group in groups))
    (site / f"{name}.py").write_text(source)
    dus.env["PYTHONPATH"] = str(site)
    dus.use(name)


GREETER = """
from typing import Annotated
from duscode.api import Args, Command, Takes, hook

class Greet(Args):
    name: Annotated[str, Takes.TEXT]
    loud: bool = False

async def greet(session, args):
    return f"Hello, {args.name}" + "!" * args.loud

@hook
def commands():
    return Command("greet", "Says hello", greet, Greet)
"""


def test_an_installed_plugin_adds_a_command(dus):
    install(dus, "greeter", GREETER)
    assert dus.cli("greet", "big", "world", "--loud").stdout == "Hello, big world!\n"
    assert json.loads(dus.cli("greet", "-", "--json", input="pipe").stdout)["text"] == "Hello, pipe"
    assert "Says hello" in dus.cli("--help").stdout
    assert "--loud" in dus.cli("greet", "--help").stdout
    mistyped = dus.cli("gret")
    assert mistyped.returncode == 2
    assert "Did you mean 'greet'?" in mistyped.stderr


def test_an_entry_point_may_name_an_object(dus):
    nested = "class Outer:\n    class Inner:\n        commands = commands\ndel commands, __hooks__"
    install(dus, "greeter", GREETER + nested)
    (dus.root / "site/greeter-1.0.dist-info/entry_points.txt").write_text(
        "[duscode.plugins]\ngreeter = greeter:Outer.Inner"
    )
    assert dus.cli("greet", "you").stdout == "Hello, you\n"


@pytest.mark.parametrize("source", ["raise SystemExit(9)", "import no_such_module", "def broken(:"])
def test_a_plugin_that_cannot_load_is_named_and_stops_nothing(dus, source):
    install(dus, "broken", source)
    install(dus, "greeter", GREETER)
    done = dus.cli("greet", "you")
    assert (done.returncode, done.stdout) == (0, "Hello, you\n")
    assert "'broken' did not load" in done.stderr


def test_a_misspelt_hook_is_named(dus):
    with pytest.raises(UsageError, match="Did you mean 'before_step'"):
        dus.engine.plugins.add("typo", plugin(before_stpe=lambda: None))


SHOUTER = """
from duscode.api import Args, Tool

class Shout(Tool[Args]):
    name, description, args = "shout", "Shouts.", Args

    def effects(self, args, call):
        return []

    async def run(self, args, call):
        return "HEY"
"""


@pytest.fixture
def shouter(dus, monkeypatch):
    (dus.root / "site").mkdir()
    (dus.root / "site/shouter.py").write_text(SHOUTER)
    monkeypatch.syspath_prepend(dus.root / "site")
    yield
    sys.modules.pop("shouter", None)


@pytest.mark.usefixtures("shouter")
def test_a_deferred_tool_is_imported_when_it_is_called(dus):
    dus.add(with_tools(Deferred("shout", "shouter")))
    dus.run("Hello")
    assert "shouter" not in sys.modules
    assert dus.call("shout").text == "HEY"


@pytest.mark.usefixtures("shouter")
@pytest.mark.parametrize("module", ["shouter", "no_such_module"])
def test_a_deferred_tool_that_cannot_load_is_named_and_costs_only_itself(dus, module):
    offered = Deferred("whisper", module, listing="always"), Deferred("shout", "shouter", listing="always")
    dus.add(with_tools(*offered), "voices")
    dus.expect_crashes = True
    run = dus.run("Go", call("whisper"), call("shout"), "Done")
    assert [(tool.name, tool.description) for tool in dus.model.requests[0].tools] == [("shout", "Shouts.")]
    assert [(result["status"], module in result["text"]) for result in run.of("call.ended")] == [
        ("error", True),
        ("ok", False),
    ]
    assert "'voices' failed" in run.of("notice.given")[0]["text"]


@pytest.mark.usefixtures("shouter")
@pytest.mark.parametrize("source", ["def broken(", "raise SystemExit('Install a driver first')"])
def test_a_search_for_tools_goes_on_without_one_that_cannot_load(dus, source):
    (dus.root / "site/whisperer.py").write_text(source)
    dus.add(with_tools(Deferred("whisper", "whisperer"), Deferred("shout", "shouter")), "voices")
    dus.expect_crashes = True
    run = dus.run("Go", call("describe_tools", query="shouts"), call("whisper"), "Done")
    found, called = run.of("call.ended")
    assert (found["text"].splitlines()[0], called["status"]) == ("shout: Shouts.", "error")
    assert "'voices' failed" in run.of("notice.given")[0]["text"]


def test_a_plugin_that_is_reinstalled_within_seconds_is_seen_afresh(dus):
    install(dus, "greeter", "")
    site = dus.root / "site"
    (site / "newer.py").write_text(GREETER)
    entries, outputs = site / "greeter-1.0.dist-info/entry_points.txt", []
    dus.env["PYTHONDONTWRITEBYTECODE"] = "1"
    for seconds, module in enumerate(["greeter", "newer"]):
        entries.write_text(f"[duscode.plugins]\ngreeter = {module}\n")
        for path in (entries, site):
            os.utime(path, (2**30 + seconds,) * 2)
        outputs.append(dus.cli("greet", "Ada").stdout)
    assert outputs == ["", "Hello, Ada\n"]
