"""The write_file and edit_file tools."""

import os
import re
from pathlib import Path
from typing import NamedTuple, TypeVar

from duscode.api import MASK, Call, ChangeArgs, Result, Text, Tool, ToolError, Write
from duscode.diffs import unified_diff
from duscode.git import git
from duscode_files.disk import Seen, blob_id, load, off_loop_if_large, refuse_binary, save
from duscode_files.matching import BOM, replace

_PLACEHOLDER = (
    r"(?im)^[ \t]*(?:#|//|/\*|<!--|--|;|\{/\*|\.\.\.|…)[^\w\n]*(?:the )?"
    r"(?:(?:rest|remainder|remaining|existing|other|previous|original)\b.{0,60}"
    r"(?:unchanged|the same|as before|as is|omitted|here\W*$|\.\.\.|…)|(?:unchanged|same as before)\W*$).*"
)


class PathArgs(ChangeArgs):
    path: str


class WriteArgs(PathArgs):
    content: str


class EditArgs(PathArgs):
    old_text: str
    new_text: str
    replace_all: bool = False


class Change(NamedTuple):
    path: Path
    before: str | None  # None for a new file
    after: str
    summary: str


A = TypeVar("A", bound=PathArgs)


def decode(content: bytes) -> str:
    return content.decode(errors="surrogateescape")  # so that bytes in other encodings come back unchanged


def _judged(call: Call) -> Path:
    """The one file that the gate was shown, wherever a link has been pointed since."""
    [path] = [effect.path for effect in call.effects if isinstance(effect, Write)]
    return path


class Changer(Tool[A]):
    """A tool that works out a file's new text. Checking, previewing and saving it are the same for all."""

    async def propose(self, path: Path, args: A, call: Call) -> Change:
        raise NotImplementedError

    def effects(self, args: A, call: Call) -> list[Write]:
        return [Write(call.path(args.path))]

    async def preview(self, args: A, call: Call) -> Text:
        return Text(text=(await self._checked(_judged(call), args, call))[1], format="diff")

    async def run(self, args: A, call: Call) -> Result:
        change, diff = await self._checked(_judged(call), args, call)
        content = change.after.encode(errors="surrogateescape")
        if change.after != change.before:
            save(call, change.path, content)
            call.changed.append(change.path)
        summary = f"{args.path} already has this content." if change.after == change.before else change.summary
        return Result(text=summary, diff=diff, data={"seen": Seen.of(call).record(change.path, content)})

    async def _checked(self, path: Path, args: A, call: Call) -> tuple[Change, str]:
        change = await self.propose(path, args, call)
        before, after = change.before or "", change.after
        if after.count(MASK) > before.count(MASK):
            raise ToolError(f"{MASK} stands for a secret that you were not shown. Edit around it instead.")
        if before.count("\n") - after.count("\n") > 1:
            for found in re.finditer(_PLACEHOLDER, after):
                if found[0].strip() not in before:
                    raise ToolError(f"`{found[0].strip()}` would replace real code. Write that code out, or edit less.")
        name = call.session.checkout.relative(change.path)
        return change, await off_loop_if_large(len(after), lambda: unified_diff(name, change.before, after))


class EditFile(Changer[EditArgs]):
    name, args = "edit_file", EditArgs
    description = "Replace old_text, which must match one place in the file, with new_text."

    async def propose(self, path: Path, args: EditArgs, call: Call) -> Change:
        content = load(path, args.path)
        refuse_binary(content, args.path)
        Seen.of(call).check(path, content, args.path)
        before = decode(content)
        after, places = await off_loop_if_large(
            len(content), lambda: replace(before, args.old_text, args.new_text, args.replace_all)
        )
        return Change(path, before, after, f"Edited {args.path}" + (f" in {places} places." if places > 1 else "."))


class WriteFile(Changer[WriteArgs]):
    name, args = "write_file", WriteArgs
    description = "Create a file, or replace all of one that you have read."

    async def propose(self, path: Path, args: WriteArgs, call: Call) -> Change:
        after = args.content
        if args.path.endswith("/"):
            raise ToolError(f"{args.path} names a folder. Write a file in it, which makes the folder too.")
        if not os.path.lexists(path):
            return Change(path, None, after, f"Created {args.path}.")
        content, seen = load(path, args.path), Seen.of(call)
        seen.check(path, content, args.path)
        if content and str(path) not in seen.digests and not await _git_has(content, call):
            raise ToolError(f"{args.path} exists, and its content is not committed. Read it before replacing it.")
        before = decode(content)
        if "\ufffd" in after and "\ufffd" not in before:
            raise ToolError(f"{args.path} is not UTF-8, and this would ruin its accents. Use edit_file.")
        if "\r\n" in before and before.count("\r\n") == before.count("\n"):
            after = after.replace("\r\n", "\n").replace("\n", "\r\n")
        if before.startswith(BOM):
            after = BOM + after.removeprefix(BOM)
        return Change(path, before, after, f"Replaced {args.path}.")


async def _git_has(content: bytes, call: Call) -> bool:
    return not (await git(call.session, "cat-file", "-e", blob_id(content), check=False)).status
