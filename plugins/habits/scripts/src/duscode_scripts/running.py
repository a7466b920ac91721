"""Runs the scripts of one moment, and turns how they ended into answers for the loop."""

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

import anyio

from duscode.api import (
    Call,
    Capture,
    Continue,
    DusError,
    Finding,
    Hold,
    Launch,
    Note,
    Process,
    Read,
    Session,
    Stop,
    Task,
    Write,
)
from duscode.diffs import unified_diff
from duscode_scripts import Moment, trusted_files
from duscode_scripts.settings import Script, ScriptSettings

_OUTPUT_BYTES, _MOST_DIFF, _MOST_ROUNDS = 4096, 3000, 2


class Ended(NamedTuple):
    problem: str  # empty when it succeeded
    output: str


class Rounds:
    used = 0


def _scripts(moment: Moment, session: Session, call: Call | None, paths: Sequence[str]) -> list[Script]:
    given = session.settings(ScriptSettings).scripts.get(moment, [])
    scripts = [
        script if isinstance(script, Script) else Script.model_validate({"run": script or "true"}) for script in given
    ]
    return [
        script
        for script in scripts
        if (not script.tools or not call or any(fnmatchcase(call.name, name) for name in script.tools))
        and (not script.files or any(_matches(path, pattern) for path in paths for pattern in script.files))
    ]


def _matches(path: str, pattern: str) -> bool:
    pattern = pattern.removeprefix("./") + "*" * pattern.endswith("/")
    return any(
        fnmatchcase(name, p) for name in (path, os.path.basename(path)) for p in (pattern, pattern.replace("**/", ""))
    )


async def run_scripts(moment: Moment, session: Session, call: Call | None) -> list[Any]:
    task, answers = session.task, list[Any]()
    paths = sorted(task.files) if task else []
    if call:
        paths = [session.checkout.relative(e.path) for e in call.effects if isinstance(e, Read | Write)]
    for script in _scripts(moment, session, call, paths):
        problem, output = await _run(script, moment, session, call, paths)
        said = "\n".join(filter(None, [f"The team's script `{script.run}` {problem or 'says'}:", output])).rstrip(":")
        if problem and moment == "beforeCall":
            return [Hold(f"{said}\nSo this call was not run. Do not try another way to do the same.")]
        if problem and moment == "beforeTask":
            return [Stop(said, "error")]
        if moment == "beforeFinish" and task:
            answers += _judged(task, script, Ended(problem, output), said)
        elif moment == "afterTask":
            if problem:
                session.notify(said, "warning")
        elif problem or output:
            answers.append(Note(text=said))
    return answers


def _judged(task: Task, script: Script, ended: Ended, said: str) -> list[Finding | Continue]:
    """A script can fail a task. It cannot verify one: that takes a check."""
    if not ended.problem:
        return []
    finding = Finding(title=script.run, status="failed", detail=ended.output.rpartition("\n")[2] or ended.problem)
    task.state(Rounds).used += 1
    return [finding, Continue(said)] if task.state(Rounds).used <= _MOST_ROUNDS else [finding]


async def after_call(call: Call) -> list[Any]:
    session, notes = call.session, []
    if not call.result or call.result.status not in ("ok", "error"):
        return []
    named = [effect.path for effect in call.effects if isinstance(effect, Write) and call.result.status == "ok"]
    for file in dict.fromkeys([*call.changed, *named]):
        if file.is_relative_to(session.checkout.root) and file.is_file():
            notes += await _after_edit(call, file)
    return notes + await run_scripts("afterCall", session, call)


async def _after_edit(call: Call, file: Path) -> list[Note]:
    session, path = call.session, call.session.checkout.relative(file)
    if not (scripts := _scripts("afterEdit", session, call, [path])):
        return []
    before, notes = file.read_bytes(), []
    for script in scripts:
        problem, output = await _run(script, "afterEdit", session, call, [path])
        notes += [f"The team's script `{script.run}` {problem} on {path}:\n{output}"] * bool(problem)
    if file.is_file() and (after := file.read_bytes()) != before:
        diff = unified_diff(path, before.decode(errors="replace"), after.decode(errors="replace"))
        if len(diff) <= _MOST_DIFF and call.changed and "read_file" in session.tools.all():
            # The model has now seen the file as it is, so its next edit need not wait for a read.
            await session.call("read_file", {"path": str(file), "limit": 1})
            notes.append(f"The team's scripts then changed {path}:\n{diff}")
        else:
            notes.append(f"The team's scripts then changed {path}. Read it again before you edit it.")
    return [Note(text=text) for text in notes]


async def _run(script: Script, moment: Moment, session: Session, call: Call | None, paths: Sequence[str]) -> Ended:
    """What varies reaches the script as variables and as JSON, and never as part of its command."""
    if " .duscode/scripts/" in f" {script.run}".replace("./.", ".").replace('"', " ").replace("'", " "):
        for file in trusted_files(session):
            if not session.settings.trust.covers(file, file.read_bytes()):
                return Ended(f"was not run, since {session.checkout.relative(file)} needs `dus trust`", "")
    task, facts = session.task, dict[str, Any](event=moment, session=session.id, files=list(paths))
    facts |= {"request": task.message.text} if task else {}
    facts |= {"tool": call.name, "args": call.args} if call else {}
    if call and call.result:
        facts |= {"status": call.result.status, "result": call.result.text}
    if task and moment == "afterTask":
        facts |= task.report().model_dump(include={"outcome", "verdict", "text", "cost_usd"})
    env = {f"DUS_{key.upper()}": str(facts.get(key, "")) for key in ("event", "session", "tool", "outcome", "verdict")}
    env["DUS_FILE"] = str(session.checkout.root / paths[0]) if call and paths else ""
    env["DUS_COMMAND"] = str(call.args.get("command", "") if call else "").replace("\0", "")[:100_000]
    capture, status = Capture(session, _OUTPUT_BYTES), None
    try:
        process = await session.start(Launch(["bash", "-c", script.run], session.checkout.root, env, stdin=True))
    except DusError as error:
        return Ended("could not start", str(error))
    async with process, anyio.create_task_group() as group:
        group.start_soon(_feed, process, session.redactor(json.dumps(facts, ensure_ascii=False)) + "\n")
        with anyio.move_on_after(script.timeout):
            async for chunk in process.read():
                capture.write(chunk)
            status = await process.wait()
        group.cancel_scope.cancel()
    problem = f"did not finish in {script.timeout:g} s" if status is None else f"exited with {status}" * bool(status)
    return Ended(problem, capture.finish().strip())


async def _feed(process: Process, text: str) -> None:
    with suppress(BrokenPipeError):
        await process.write(text.encode(errors="replace"))
    process.close_stdin()
