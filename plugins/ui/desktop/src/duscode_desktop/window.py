"""The app window: a Chromium with a profile of its own, steered over a pipe that only this process holds."""

import asyncio
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from itertools import count
from typing import Any

import anyio

from duscode.api import DusError
from duscode.places import Places
from duscode_desktop.preferences import Preferences

BROWSERS = (
    "chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "brave-browser", "microsoft-edge",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
)  # fmt: skip
_FLAGS = (
    "--remote-debugging-pipe", "--class=duscode", "--no-first-run", "--no-default-browser-check", "--disable-sync",
    "--disable-background-networking", "--disable-component-update", "--disable-quic", "--password-store=basic",
    "--disable-features=Translate", "--hide-crash-restore-bubble",
)  # fmt: skip
_PIPED = 'exec "$@" 3<&0 4>&1 </dev/null >&2'  # Chromium wants the pipe on these two descriptors
PATIENCE = 40.0


def find_browser(named: str, env: Mapping[str, str]) -> str | None:
    names = [os.path.expanduser(named)] if named else BROWSERS
    return next(filter(None, (shutil.which(name, path=env.get("PATH")) for name in names)), None)


class Window:
    def __init__(self, env: Mapping[str, str], places: Places) -> None:
        self._env, self._state = env, places.state
        self._browser: asyncio.subprocess.Process | None = None
        self._origin, self._ids, self._pipe = "", count(1), asyncio.Lock()

    async def open(self, address: str, wanted: Preferences) -> None:
        if not (browser := find_browser(wanted.browser, self._env)):
            if wanted.browser:
                raise DusError(f"The browser '{wanted.browser}' was not found. See `dus window settings`.")
            return await self._open_tab(address)
        self._origin, profile = address.partition("#")[0], self._state / "window"
        flags = [f"--app={address}", f"--user-data-dir={profile}", *_FLAGS]
        flags += ["--window-size=1240,840"] * (not profile.exists())  # after that, it remembers
        flags += ["--no-sandbox", "--test-type"] * (os.geteuid() == 0)  # it will not start as root otherwise
        started = await asyncio.create_subprocess_exec(
            "/bin/sh", "-c", _PIPED, "sh", browser, *flags, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=self._env
        )
        if not self._browser or self._browser.returncode is not None:  # else the running one takes the window over
            self._browser = started
        with anyio.move_on_after(PATIENCE):
            while self._browser.returncode is None:
                if await self.is_open():
                    return None
                await anyio.sleep(0.05)
        raise DusError(f"{browser} did not open a window. See {self._state / 'window.log'}.")

    async def _open_tab(self, address: str) -> None:
        if not (opener := find_browser("open" if sys.platform == "darwin" else "xdg-open", self._env)):
            raise DusError("No browser was found. Install Chromium, or open what `dus window address` prints.")
        await asyncio.create_subprocess_exec(opener, address, env=self._env, start_new_session=True)

    async def is_open(self) -> bool:
        return bool(await self._page())

    async def has_focus(self) -> bool:
        answer = await self._in_page("Runtime.evaluate", expression="document.hasFocus()")
        return bool(answer.get("result", {}).get("value"))

    async def raise_(self, address: str = "") -> None:
        if address:
            await self._in_page("Page.navigate", url=address)
        await self._ask("Target.activateTarget", {"targetId": await self._page()})

    async def close(self) -> None:
        if (browser := self._browser) and browser.returncode is None:
            with anyio.move_on_after(5):
                await self._ask("Browser.close", {})
                await browser.wait()
            with suppress(ProcessLookupError):
                browser.kill()
        self._browser = None

    async def _page(self) -> str:
        targets = (await self._ask("Target.getTargets", {})).get("targetInfos", [])
        return next((t["targetId"] for t in targets if t["type"] == "page" and t["url"].startswith(self._origin)), "")

    async def _in_page(self, method: str, **params: str) -> dict[str, Any]:
        attached = await self._ask("Target.attachToTarget", {"targetId": await self._page(), "flatten": True})
        answer = await self._ask(method, params, **attached) if attached else {}
        await self._ask("Target.detachFromTarget", attached)
        return answer

    async def _ask(self, method: str, params: dict[str, Any], **more: str) -> dict[str, Any]:
        """One call of the DevTools protocol. Empty when the browser is gone or does not answer."""
        async with self._pipe:
            browser, id = self._browser, next(self._ids)
            if browser and browser.returncode is None and browser.stdin and browser.stdout:
                with suppress(OSError, EOFError, asyncio.LimitOverrunError), anyio.move_on_after(10):
                    browser.stdin.write(
                        json.dumps({"id": id, "method": method, "params": params, **more}).encode() + b"\0"
                    )
                    while (message := json.loads((await browser.stdout.readuntil(b"\0"))[:-1])).get("id") != id:
                        pass
                    return dict(message.get("result", {}))
        return {}
