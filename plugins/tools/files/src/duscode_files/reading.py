"""The read_file tool."""

from collections.abc import Iterator
from io import SEEK_CUR, BytesIO
from pathlib import Path
from typing import BinaryIO

from pydantic import Field

from duscode.api import Args, Call, Image, Read, Result, Tool, ToolError
from duscode_files.disk import MAX_EDIT_BYTES, Seen, off_loop_if_large, refuse_binary, size_of

MOST_LINES = 1990  # with the closing line, within the kernel's cap
LONGEST_LINE = 4000


class ReadArgs(Args):
    path: str
    offset: int | None = Field(None, description="First line, from 1")
    limit: int | None = Field(None, description="Number of lines")


class ReadFile(Tool[ReadArgs]):
    name, args, concurrent = "read_file", ReadArgs, True
    description = "Read a text file, with line numbers, or an image."

    def effects(self, args: ReadArgs, call: Call) -> list[Read]:
        return [Read(call.path(args.path))]

    async def run(self, args: ReadArgs, call: Call) -> Result:
        path = call.path(args.path)
        size = size_of(path, args.path)
        content, result = await off_loop_if_large(size, lambda: _read(path, size, args, call))
        if content is not None:
            result.data["seen"] = Seen.of(call).record(path, content)
        return result


def _read(path: Path, size: int, args: ReadArgs, call: Call) -> tuple[bytes | None, Result]:
    content = path.read_bytes() if size <= MAX_EDIT_BYTES else None
    if content and (image := Image.of(content)):
        return content, Result(text=f"The image {args.path}.", images=[image])
    with path.open("rb") if content is None else BytesIO(content) as file:
        refuse_binary(file.read(8000), args.path)
        file.seek(0)
        return content, Result(text=_page(file, args, call))


def _page(file: BinaryIO, args: ReadArgs, call: Call) -> str:
    first, room = max(args.offset or 1, 1), call.session.result_limit - 200
    wanted = min(args.limit, MOST_LINES) if args.limit and args.limit > 0 else MOST_LINES
    shown: list[str] = []
    _skip(file, first - 1)
    for number, raw in enumerate(_lines(file), first):
        line = raw.decode("utf-8-sig", "replace").removesuffix("\n").removesuffix("\r")
        if len(line) > LONGEST_LINE:  # masked first, or the cut could leave half a secret
            line = call.session.redactor(line)[:LONGEST_LINE] + " [the rest of this line is left out]"
        room -= len(line.encode()) + len(str(number)) + 2
        if len(shown) == wanted or (room < 0 and shown):
            return "\n".join([*shown, f"[There is more: continue at offset {number}.]"])
        shown.append(f"{number}\t{line}")
    if not shown and first > 1:
        raise ToolError(f"{args.path} has fewer than {first} lines.")
    return "\n".join(shown) or "[The file is empty.]"


def _skip(file: BinaryIO, lines: int) -> None:
    while lines and (block := file.read(2**18)):
        if (count := block.count(b"\n")) >= lines:
            file.seek(-len(block.split(b"\n", lines)[-1]), SEEK_CUR)
            return
        lines -= count


def _lines(file: BinaryIO) -> Iterator[bytes]:
    """The start of each line, so that one endless line takes no memory."""
    while line := file.readline(65536):
        yield line
        while line and not line.endswith(b"\n"):
            line = file.readline(2**20)
