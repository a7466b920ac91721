"""The apply_patch tool. A patch lands whole or not at all, with the checks and the writing of the other tools."""

import os
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from pydantic import AliasChoices, Field

from duscode.api import Call, ChangeArgs, Effect, Read, Result, Text, Tool, ToolError, Write
from duscode.diffs import unified_diff
from duscode_files.changing import Change, Changer, PathArgs, WriteArgs, WriteFile, decode
from duscode_files.disk import Seen, load, off_loop_if_large, refuse_binary, save
from duscode_files.patches import FilePatch, added_text, parse, patched


class PatchArgs(ChangeArgs):
    input: str = Field(validation_alias=AliasChoices("input", "patch"))


class _Step(NamedTuple):
    path: Path
    before: str | None  # None: the file is new
    after: str | None  # None: it is deleted
    diff: str
    summary: str
    target: Path | None = None  # where it moves


class _OneFile(Changer[PathArgs]):
    """Puts one file's part of a patch through the checks of every change."""

    def __init__(self, file: FilePatch) -> None:
        self._file = file

    async def propose(self, path: Path, args: PathArgs, call: Call) -> Change:
        if self._file.action == "Add":
            whole = WriteArgs(reason="", path=args.path, content=added_text(self._file))
            return await WriteFile().propose(path, whole, call)
        content = load(path, args.path)
        if self._file.hunks:
            refuse_binary(content, args.path)
        Seen.of(call).check(path, content, args.path)
        before = decode(content)
        after = await off_loop_if_large(len(content), lambda: patched(before, self._file.hunks, args.path))
        return Change(path, before, after, f"Edited {args.path}.")

    async def step(self, call: Call) -> _Step:
        file, entry = self._file, _entry(self._file.path, call)
        name = call.session.checkout.relative(entry)
        if file.action == "Delete":
            if entry.is_symlink():
                return _Step(entry, "", None, unified_diff(name, os.readlink(entry), None), f"Deleted {file.path}.")
            # What could not be overwritten unread cannot be deleted unread either.
            before = (await WriteFile().propose(entry, WriteArgs(reason="", path=file.path, content=""), call)).before
            if before is None:
                raise ToolError(f"{file.path} does not exist.")
            return _Step(entry, before, None, unified_diff(name, before, None), f"Deleted {file.path}.")
        change, diff = await self._checked(call.path(file.path), PathArgs(reason="", path=file.path), call)
        if not file.move_to or (target := _entry(file.move_to, call)) == entry:
            return _Step(change.path, change.before, change.after, diff, change.summary)
        if os.path.lexists(target):
            raise ToolError(f"{file.path} cannot move to {file.move_to}, which exists.")
        if entry.is_symlink():
            raise ToolError(f"{file.path} is a symbolic link. Move it with a command.")
        diff = f"rename from {name}\nrename to {call.session.checkout.relative(target)}\n{diff}"
        return _Step(entry, change.before, change.after, diff, f"Moved {file.path} to {file.move_to}.", target)


class ApplyPatch(Tool[PatchArgs]):
    name, args = "apply_patch", PatchArgs
    description = (
        "Change files with a patch:\n*** Begin Patch\n*** Update File: a.py\n@@ def f():\n context\n-old\n+new\n"
        "*** Add File: b.py\n+line\n*** Delete File: c.py\n*** End Patch"
    )

    def title(self, args: PatchArgs) -> str:
        return ", ".join(file.path for file in _files(args))

    def effects(self, args: PatchArgs, call: Call) -> list[Effect]:
        effects: list[Effect] = []
        for file in _files(args):
            if file.action == "Delete" or file.move_to:
                effects.append(Write(_entry(file.path, call), deletes=True))
            else:
                effects.append(Write(call.path(file.path)))
            if file.move_to:  # under another name, a secret file would be free to read
                effects += [Read(call.path(file.path)), Write(_entry(file.move_to, call))]
        return effects

    async def preview(self, args: PatchArgs, call: Call) -> Text:
        return Text(text="".join(step.diff for step in await _steps(args, call)), format="diff")

    async def run(self, args: PatchArgs, call: Call) -> Result:
        steps = await _steps(args, call)
        with ExitStack() as undo:
            for step in steps:
                _carry_out(call, step, undo)
            undo.pop_all()
        seen, digests = Seen.of(call), dict[str, str]()
        for step in steps:
            if step.after != step.before or step.target:
                call.changed += filter(None, (step.path, step.target))
            if step.after is None or step.target:
                seen.digests.pop(str(step.path), None)
            if step.after is not None:
                digests |= seen.record(step.target or step.path, _bytes(step.after))
        summary, diff = "\n".join(step.summary for step in steps), "".join(step.diff for step in steps)
        return Result(text=summary, diff=diff, data={"seen": digests})


def _files(args: PatchArgs) -> list[FilePatch]:
    """Two updates of one file become one, and a file that is deleted to be added again is just replaced."""
    files: list[FilePatch] = []
    latest: dict[str, FilePatch] = {}
    for file in parse(args.input):
        earlier = latest.get(file.path)
        if earlier and earlier.action == file.action == "Update" and not earlier.move_to:
            earlier.hunks, earlier.move_to = earlier.hunks + file.hunks, file.move_to
        elif earlier and (earlier.action, file.action) == ("Delete", "Add"):
            earlier.action, earlier.hunks = "Add", file.hunks
        else:
            files.append(file)
            latest[file.path] = file
    return files


async def _steps(args: PatchArgs, call: Call) -> list[_Step]:
    steps = [await _OneFile(file).step(call) for file in _files(args)]
    touched: set[Path] = set()
    for path in (path for step in steps for path in (step.path, step.target) if path):
        if path in touched:
            raise ToolError(f"The patch names {call.session.checkout.relative(path)} twice. Give it one section.")
        touched.add(path)
    return steps


def _entry(text: str, call: Call) -> Path:
    """The name in its folder, so that deleting a link does not delete what it points to."""
    folder, name = os.path.split(text)
    return call.path(text) if name in ("", ".", "..") or "\0" in name else call.path(folder or ".") / name


def _carry_out(call: Call, step: _Step, undo: ExitStack) -> None:
    path = step.path
    if step.after is None:
        link, mode = path.is_symlink() and os.readlink(path), path.lstat().st_mode
        path.unlink()
        if link:
            undo.callback(path.symlink_to, link)
        else:
            undo.callback(path.chmod, mode)
            undo.callback(save, call, path, _bytes(step.before or ""))
        return
    if step.target:  # a rename keeps the mode
        step.target.parent.mkdir(parents=True, exist_ok=True)
        path = path.rename(step.target)
        undo.callback(path.rename, step.path)
    if step.after != step.before:
        save(call, path, _bytes(step.after))
        if step.before is None:
            undo.callback(path.unlink)
        else:
            undo.callback(save, call, path, _bytes(step.before))


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
