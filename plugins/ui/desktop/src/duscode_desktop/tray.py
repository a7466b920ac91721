"""The tray icon (StatusNotifierItem, with its dbusmenu) and notifications, on the D-Bus session bus."""

# mypy: disable-error-code="import-untyped"

import math
from collections.abc import Callable
from contextlib import suppress
from html import escape
from itertools import count
from typing import Any

from jeepney import DBusAddress, HeaderFields, MatchRule, MessageType, new_error, new_method_call, new_method_return
from jeepney import new_signal as signal
from jeepney.bus_messages import message_bus
from jeepney.io.asyncio import open_dbus_connection

from duscode.protocol import Json

WATCHER = DBusAddress("/StatusNotifierWatcher", "org.kde.StatusNotifierWatcher", "org.kde.StatusNotifierWatcher")
NOTIFIER = DBusAddress("/org/freedesktop/Notifications", *["org.freedesktop.Notifications"] * 2)
ITEM = DBusAddress("/StatusNotifierItem", interface="org.kde.StatusNotifierItem")
MENU = DBusAddress("/Menu", interface="com.canonical.dbusmenu")
ENTRIES = {1: ("Show Duscode", "show"), 2: ("Quit (work goes on)", "quit")}


def picture(attention: bool, size: int = 64) -> list[tuple[int, int, bytes]]:
    """icon.svg in ARGB, since a tray may not know our icon by name. Amber when a session needs the user."""
    ground, sun = ((224, 123, 16), (255, 255, 255)) if attention else ((75, 63, 181), (255, 184, 107))
    pixels = bytearray()
    for y, x in ((row + 0.5, column + 0.5) for row in range(size) for column in range(size)):
        edge = 15.5 - math.hypot(max(abs(x - 32) - 17, 0), max(abs(y - 32) - 17, 0))
        water = (abs(y - 43) < 2 and abs(x - 32) < 21) or (abs(y - 51) < 2 and abs(x - 32) < 11)
        colour = (255, 255, 255) if water else sun if y < 37 and math.hypot(x - 32, y - 37) < 17 else ground
        pixels += bytes([round(255 * min(1, max(0, edge))), *colour])
    return [(size, size, bytes(pixels))]


class Tray:
    def __init__(self, clicked: Callable[[str, str], None]) -> None:
        self._clicked = clicked
        self._bus: Any = None
        self._needy: list[Json] = []
        self._pictures = {attention: picture(attention) for attention in (False, True)}
        self._serials = count(1)
        self._sent: dict[int, str] = {}  # a Notify that is not yet answered -> its session
        self._shown: dict[int, str] = {}  # a notification's id -> its session

    async def run(self, address: str) -> None:
        async with await open_dbus_connection(address) as self._bus:
            owners = MatchRule(type="signal", interface="org.freedesktop.DBus", member="NameOwnerChanged")
            owners.add_arg_condition(0, WATCHER.bus_name)
            for rule in (owners, MatchRule(type="signal", interface=NOTIFIER.interface)):
                await self._send(message_bus.AddMatch(rule))
            await self._register()
            while True:
                await self._take(await self._bus.receive())

    async def show(self, needy: list[Json]) -> None:
        if needy != self._needy:
            self._needy = needy
            await self._send(signal(ITEM, "NewStatus", "s", (self._properties(ITEM.interface)["Status"][1],)))
            await self._send(signal(ITEM, "NewIcon"))
            await self._send(signal(ITEM, "NewToolTip"))

    async def notify(self, session: str, title: str, text: str) -> None:
        hints = {"desktop-entry": ("s", "duscode")}
        body = ("Duscode", 0, "duscode", title, escape(text, quote=False), ["default", "Open"], hints, -1)
        if self._bus:
            self._sent[serial := next(self._serials)] = session
            await self._send(new_method_call(NOTIFIER, "Notify", "susssasa{sv}i", body), serial)

    async def withdraw(self, session: str) -> None:
        for id in [id for id, owner in self._shown.items() if owner == session]:
            del self._shown[id]
            await self._send(new_method_call(NOTIFIER, "CloseNotification", "u", (id,)))

    async def _send(self, message: Any, serial: int = 0) -> None:
        if self._bus:
            with suppress(OSError):  # `run` reports a bus that went away
                await self._bus.send(message, serial=serial or next(self._serials))

    async def _register(self) -> None:
        await self._send(new_method_call(WATCHER, "RegisterStatusNotifierItem", "s", (self._bus.unique_name,)))

    async def _take(self, message: Any) -> None:
        fields, kind = message.header.fields, message.header.message_type
        member, session = (
            fields.get(HeaderFields.member),
            self._sent.pop(fields.get(HeaderFields.reply_serial, 0), None),
        )
        if kind == MessageType.method_call:
            answer = self._answer(member, message.body)
            unknown = new_error(message, "org.freedesktop.DBus.Error.UnknownMethod")
            await self._send(unknown if answer is None else new_method_return(message, *answer))
        elif kind == MessageType.method_return and session is not None:
            self._shown[message.body[0]] = session
        elif member == "NameOwnerChanged" and message.body[2]:  # the panel started after us, or again
            await self._register()
        elif member == "ActionInvoked" and message.body[0] in self._shown:
            self._clicked("show", self._shown[message.body[0]])
        elif member == "NotificationClosed":
            self._shown.pop(message.body[0], None)

    def _answer(self, member: str, body: tuple[Any, ...]) -> tuple[Any, ...] | None:
        """The signature and body of the reply."""
        labels = [(id, {"label": ("s", label)}) for id, (label, _) in ENTRIES.items()]
        match member, body:
            case "GetAll", (interface,):
                return "a{sv}", (self._properties(interface),)
            case "Get", (interface, name) if name in self._properties(interface):
                return "v", (self._properties(interface)[name],)
            case "Activate", _:
                self._clicked(*(("show", self._needy[0]["session"]) if self._needy else ("toggle", "")))
                return ()
            case "GetLayout", _:
                children: list[Any] = [("(ia{sv}av)", (*label, [])) for label in labels]
                return "u(ia{sv}av)", (1, (0, {"children-display": ("s", "submenu")}, children))
            case "GetGroupProperties", _:
                return "a(ia{sv})", (labels,)
            case "AboutToShow", _:
                return "b", (False,)
            case "Event", (id, what, *_):
                if what == "clicked" and id in ENTRIES:
                    self._clicked(ENTRIES[id][1], "")
                return ()
        return None

    def _properties(self, interface: str) -> dict[str, tuple[str, Any]]:
        if interface == MENU.interface:
            return {"Version": ("u", 3), "Status": ("s", "normal"), "TextDirection": ("s", "ltr")}
        waiting = escape("\n".join(one["detail"] for one in self._needy[:5]), quote=False)
        return {
            "Category": ("s", "ApplicationStatus"),
            "Id": ("s", "duscode"),
            "Title": ("s", "Duscode"),
            "Status": ("s", "NeedsAttention" if self._needy else "Active"),
            "IconName": ("s", ""),
            "IconPixmap": ("a(iiay)", self._pictures[bool(self._needy)]),
            "AttentionIconPixmap": ("a(iiay)", self._pictures[True]),
            "ToolTip": ("(sa(iiay)ss)", ("", [], "Duscode needs you" if self._needy else "Duscode", waiting)),
            "ItemIsMenu": ("b", False),
            "Menu": ("o", MENU.object_path),
        }
