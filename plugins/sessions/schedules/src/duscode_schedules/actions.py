"""What each `dus schedule` command does."""

import re
import time
from itertools import count

from duscode.api import Args, Card, DusError, Health, Output, Session, Table, Text, UsageError, View
from duscode.protocol import Json, NoDaemon, RequestFailed, connect_to_daemon
from duscode_schedules import timing
from duscode_schedules.commands import AddArgs, NameArgs
from duscode_schedules.runner import Run
from duscode_schedules.store import Schedule, Store

_NO_DAEMON = "No daemon is running, so no schedule will. Run `dus daemon start`, or `dus daemon install`."
_UNFINISHED = ("working", "needs you")


async def add(session: Session, args: AddArgs) -> Output:
    store, now = Store(session.engine.places), time.time()
    zone = args.zone or session.env.get("TZ", "").removeprefix(":").removeprefix("/etc/localtime")
    when = timing.parse(args.daily, args.weekly, args.every, args.cron, zone)
    first = when.shown(when.after(now))
    home = str(session.engine.places.user)
    if not (folder := (session.folder / re.sub(r"^~(?=/|$)", lambda _: home, args.folder)).resolve()).is_dir():
        raise UsageError(f"{folder} is not a folder.")
    settings = {key: value for key in ("model", "reasoning", "mode", "budget") if (value := getattr(args, key))}
    session.settings.check(settings, settings, "the flags")
    if args.model:
        await session.models.get(args.model)
    prompt = session.redactor(args.prompt.encode(errors="replace").decode())
    name = args.name or _free_name(prompt, store.names())
    store.add(name, Schedule(prompt=prompt, folder=str(folder), when=when, settings=settings, handled=now))
    lines = [f"Added '{name}': {when.spoken()}, in {folder}. The first run is on {first}."]
    lines += [] if await _daemon_runs(session) else [_NO_DAEMON]
    return Output(view=Text(text="\n".join(lines)), data=_described(store, name))


async def show(session: Session, args: Args) -> Output:
    store = Store(session.engine.places)
    if not (found := [_described(store, name) for name in store.names()]):
        return Output(view=Text(text='No schedules. Add one: dus schedule add --daily 9:00 "the task"'), data=[])
    rows = [
        [one["name"], one["when"], one["upcoming"], one["state"], one["session"], " ".join(one["prompt"][:60].split())]
        for one in found
    ]
    body: list[View] = [Table(columns=["Name", "When", "Next", "Last run", "Session", "Task"], rows=rows)]
    body += [Text(text=f"{one['name']}: {one['detail']}") for one in found if one["detail"]]
    body += [] if await _daemon_runs(session) else [Text(text=_NO_DAEMON)]
    body += [Text(text=f"`dus -s {one['session']}` answers it.") for one in found if one["state"] == "needs you"]
    return Output(view=Card(title="Schedules", body=body), data=found)


async def remove(session: Session, args: NameArgs) -> Output:
    Store(session.engine.places).remove(args.name)
    return Output(view=Text(text=f"Removed '{args.name}'."), data={"name": args.name})


async def pause(session: Session, args: NameArgs) -> Output:
    with (store := Store(session.engine.places)).editing(args.name) as schedule:
        schedule.paused = True
    text = f"Paused '{args.name}'. `dus schedule resume {args.name}` undoes that."
    return Output(view=Text(text=text), data=_described(store, args.name))


async def resume(session: Session, args: NameArgs) -> Output:
    with (store := Store(session.engine.places)).editing(args.name) as schedule:
        if schedule.paused:  # what fell into the pause was not missed
            schedule.paused, schedule.handled = False, time.time()
    data = _described(store, args.name)
    return Output(view=Text(text=f"'{args.name}' runs next on {data['upcoming']}."), data=data)


async def run(session: Session, args: NameArgs) -> Output:
    """In the daemon if there is one. Otherwise here, to its end."""
    engine, store = session.engine, Store(session.engine.places)
    schedule = store.get(args.name)
    if not engine.resident and (output := await _run_in_daemon(session, args.name)):
        return output
    if not (lock := store.lock(args.name)):
        raise DusError(f"'{args.name}' is still running. `dus schedule list` names its session.")
    started = Run(engine, args.name, schedule, lock)
    if engine.resident:
        engine.spawn(started.to_its_end)
        await started.started.wait()
    else:
        await started.to_its_end()
    if not (last := started.last).session:
        raise DusError(f"'{args.name}' did not start: {last.detail}")
    text = f"'{args.name}': {last.state}, in session {last.session}. `dus -s {last.session}` opens it. {last.detail}"
    data = {"name": args.name, "session": last.session, "state": last.state}
    return Output(view=Text(text=text.strip()), data=data, status=last.state not in ("done", *_UNFINISHED))


async def health(session: Session) -> Health | None:
    store = Store(session.engine.places)
    try:
        found = [_described(store, name) for name in store.names()]
    except DusError as error:
        return Health("Schedules", False, str(error))
    if troubled := [f"{one['name']}: {one['detail']}" for one in found if one["state"] in ("broken", "error")]:
        return Health("Schedules", False, " ".join(troubled))
    if not (active := sum(one["next"] is not None for one in found)):
        return None
    running = await _daemon_runs(session)
    return Health("Schedules", running, f"{active} active" if running else _NO_DAEMON)


def _described(store: Store, name: str) -> Json:
    blank: Json = dict.fromkeys(("when", "upcoming", "state", "session", "prompt", "detail"), "")
    facts = blank | {"name": name, "next": None}
    try:
        schedule = store.get(name)
        due = schedule.when.after(schedule.handled)
        upcoming = "paused" if schedule.paused else schedule.when.shown(due) if due > time.time() else "due"
    except UsageError as error:
        return facts | {"state": "broken", "detail": str(error)}
    facts |= schedule.model_dump(include={"prompt", "folder", "settings", "paused"})
    facts |= {"when": schedule.when.spoken(), "upcoming": upcoming, "next": None if schedule.paused else due}
    if last := schedule.last:
        facts |= last.model_dump()
        if last.state in _UNFINISHED and (lock := store.lock(name)):
            lock.close()
            facts |= {"state": "cut off", "detail": ""}
    return facts


def _free_name(prompt: str, taken: list[str]) -> str:
    stem = "-".join(re.findall(r"\w+", prompt[:200].lower())[:3])[:30] or "task"
    return next(name for number in count(1) if (name := stem + f"-{number}" * (number > 1)) not in taken)


async def _daemon_runs(session: Session) -> bool:
    if session.engine.resident:
        return True
    try:
        async with connect_to_daemon(session.env):
            return True
    except NoDaemon:
        return False


async def _run_in_daemon(session: Session, name: str) -> Output | None:
    try:
        async with connect_to_daemon(session.env) as client:
            opened = await client.request("session/open", folder=str(session.folder), env=dict(session.env))
            output = await client.request("command/run", session=opened["session"], words=["schedule", "run", name])
            return Output.model_validate(output)
    except NoDaemon:
        return None
    except RequestFailed as error:
        raise DusError(str(error)) from error
