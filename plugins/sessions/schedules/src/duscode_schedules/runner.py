"""Runs schedules when they are due, each into a new session."""

import time
from contextlib import suppress
from typing import BinaryIO

import anyio

from duscode.api import DusError, Engine
from duscode.protocol import Client, RequestFailed, connect_in_process
from duscode_schedules.store import Last, Schedule, Store

#: Short, since a timer does not count while the machine sleeps, and other processes change the file.
LONGEST_NAP = 5.0


async def keep_time(engine: Engine) -> None:
    while True:
        await anyio.sleep(max(0.05, min(LONGEST_NAP, start_due(engine, time.time()) - time.time())))


def start_due(engine: Engine, now: float) -> float:
    """Returns when to look again. What is wrong with the file is told by `schedule list` and `dus doctor`."""
    store, soonest = Store(engine.places), float("inf")
    with suppress(DusError):
        for name in store.names():
            with suppress(DusError, OSError):
                soonest = min(soonest, _start_if_due(engine, store, name, now))
    return soonest


def _start_if_due(engine: Engine, store: Store, name: str, now: float) -> float:
    schedule = store.get(name)
    if not schedule.paused and schedule.when.settle(schedule.handled, now) != (False, schedule.handled):
        with store.editing(name) as schedule:  # saved before the run starts, so that no restart repeats it
            due, schedule.handled = schedule.when.settle(schedule.handled, now)
        if due and not schedule.paused and (lock := store.lock(name)):
            engine.spawn(Run(engine, name, schedule, lock).to_its_end)
    return float("inf") if schedule.paused else schedule.when.after(schedule.handled)


class Run:
    def __init__(self, engine: Engine, name: str, schedule: Schedule, lock: BinaryIO) -> None:
        self._engine, self._name, self._schedule, self._lock = engine, name, schedule, lock
        self.last = Last(started=time.time())
        self.started = anyio.Event()

    async def to_its_end(self) -> None:
        """In the daemon an approval waits for the user. Anywhere else, nobody could come to give it."""
        with self._lock:
            try:
                async with connect_in_process(self._engine) as client:
                    await self._follow(client)
            except RequestFailed as error:
                self._record(state="error", detail=str(error))
            finally:
                self.started.set()

    async def _follow(self, client: Client) -> None:
        schedule = self._schedule
        await client.request("engine/watch")
        opening = {"folder": schedule.folder, "settings": schedule.settings, "attended": self._engine.resident}
        session = (await client.request("session/open", **opening))["session"]
        await client.request("session/send", session=session, text=schedule.prompt)
        await client.request("session/detach", session=session)  # messages are never handed back to a schedule
        self._record(session=session)
        self.started.set()
        async for event in client.events:
            if event["type"] == "session.changed" and event["session"] == session:
                done = event["state"] == "done"
                state = "failed" if event["verdict"] == "failed" else event["outcome"] if done else event["state"]
                self._record(state=state.replace("_", " "), detail=event["detail"])
                if done:
                    return

    def _record(self, **facts: str) -> None:
        if (last := self.last.model_copy(update=facts)) != self.last:
            self.last = last
            with suppress(DusError, OSError), Store(self._engine.places).editing(self._name) as schedule:
                schedule.last = last  # unless it was removed meanwhile
