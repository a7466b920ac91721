"""How long a reply is waited for. One timer watches it, so a piece of the stream costs only a look at the clock."""

import asyncio
from collections.abc import Callable

import anyio

from duscode.providers import ProviderError

HOSTED_SECONDS, LOCAL_SECONDS = 300.0, 900.0  # a local model may take this long to read a new prompt
_KEPT_ALIVE = 3  # times as long, for a server that shows that it is still there, as while a model reasons unseen
_TELL_AFTER = 0.2  # of the silence that is allowed


class Silence(ProviderError):
    """The server sent nothing at all."""


class Patience:
    """Around one request: tells the user of a long wait, and ends a reply that stalls or goes on for ever."""

    def __init__(self, provider: str, silence: float, minutes: float, tell: Callable[[str], object]) -> None:
        self._provider, self._silence, self._minutes, self._tell = provider, silence, minutes, tell
        self._loop, self._scope = asyncio.get_running_loop(), anyio.CancelScope()
        self._began = self._heard = self._loop.time()
        self._problem, self._told = "", False

    def __enter__(self) -> "Patience":
        self._scope.__enter__()
        self._look()
        return self

    def __exit__(self, *raised: object) -> None:
        self._timer.cancel()
        if self._scope.__exit__(*raised):  # type: ignore[arg-type]
            raise ProviderError(f"{self._problem} Continue later with -c, or choose another model with -m.") from None

    def heard(self) -> None:
        """Of a piece of the reply, as opposed to a keep-alive."""
        self._heard = self._loop.time()

    def _look(self) -> None:
        now, name = self._loop.time(), self._provider
        quiet = now - self._heard
        if now - self._began >= 60 * self._minutes:
            self._problem = f"The reply of {name} had not ended after {self._minutes:g} minutes (`replyMinutes`)."
        elif quiet >= self._silence * _KEPT_ALIVE:
            self._problem = f"{name} sent only keep-alives for {self._silence * _KEPT_ALIVE:g} s (`silenceSeconds`)."
        elif quiet >= self._silence * _TELL_AFTER and not self._told:
            self._told = True
            limits = f"{self._silence:g} s, or {self._silence * _KEPT_ALIVE:g} s while it sends keep-alives"
            self._tell(f"Nothing has come from {name} for {quiet:.0f} s. Dus waits up to {limits}.")
        if self._problem:
            self._scope.cancel()
        self._timer = self._loop.call_later(min(self._silence, 60 * self._minutes) / 50, self._look)
