"""Export as JSON or Markdown, and import of our own JSON."""

import json
import re
import time
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, TypeAdapter, ValidationError

from duscode.api import Args, Command, Header, Log, Output, Reply, Result, Session, Takes, Text, UsageError, User
from duscode.errors import describe
from duscode.messages import Entry, Fact, Prompt, Summary
from duscode.storage import write_atomically
from duscode_history.files import create, opened, path_of, with_title
from duscode_history.skimming import skim

#: Other facts can grant rights or name places on the machine that wrote them, so an import blanks them.
_PORTABLE_FACTS = ("event", "plan", "brief", "rewound")


class ExportArgs(Args):
    id: Annotated[str, Takes.WORD] = Field("", description="A session; by default this one, or the folder's last")
    format: Literal["json", "markdown", "md"] | None = Field(None, description="By default JSON, or as --output ends")
    output: str = Field("", description="A file to write instead of one among your exports; - prints it")
    force: bool = Field(False, description="Replace that file if it exists")


class ImportArgs(Args):
    file: Annotated[str, Takes.WORD] = Field(description="What `dus export` wrote as JSON, or a session's own file")


def _place(session: Session, name: str) -> Path:
    return session.engine.places.user / name[2:] if name.startswith("~/") else session.folder / name


async def _export(session: Session, args: ExportArgs) -> Output:
    path = path_of(session, args.id)
    title, markdown = skim(path)["title"], args.format != "json" if args.format else args.output.endswith(".md")
    with opened(session, path) as log:
        if log.damaged:
            session.notify(f"Skipped {log.damaged} damaged line(s) of {path}.", "warning", once=True)
        text = session.redactor(_as_markdown(log, title) if markdown else _as_json(log, title))
    if args.output == "-":
        return Output(view=Text(text=text), data=text if markdown else json.loads(text))
    target = session.engine.places.data / "exports" / f"{path.stem}.{'md' if markdown else 'json'}"
    if args.output and (target := _place(session, args.output)).exists() and not args.force:
        raise UsageError(f"{target} exists. Name another file, or add --force.")
    write_atomically(target, text.encode(), private=True)
    return Output(view=Text(text=str(target)), data={"id": path.stem, "path": str(target)})


def _as_json(log: Log, title: str) -> str:
    """The header's fields and `entries`, one to a line as in the session's own file."""
    head = json.dumps(log.header.model_dump() | {"title": title}, ensure_ascii=False)[:-1]
    entries = ",\n".join(entry.model_dump_json() for entry in log.entries.values())
    return f'{head}, "entries": [\n{entries}\n]}}\n'


def _as_markdown(log: Log, title: str) -> str:
    started = time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(log.header.created))
    parts, speaker = [f"# {title}", f"Session {log.header.id}, started {started} in {log.header.folder}"], ""
    for entry in log.branch():
        match entry:
            case User():
                attached = [f"Attached: {attachment.name}" for attachment in entry.attachments]
                parts += [speaker := "## You", entry.text, *attached, *["Attached: an image"] * len(entry.images)]
            case Reply():
                parts += ["## Dus" * (speaker != "## Dus"), entry.text]
                speaker = "## Dus"
            case Result():
                parts.append(f"**{entry.name}**{f' ({entry.status})' * (entry.status != 'ok')}")
                parts.append(_fenced(f"{entry.title}\n\n{entry.diff or entry.text}".strip(), "diff" * bool(entry.diff)))
            case Summary():
                parts.append("*The context was compacted here.*")
            case Fact(name="event", data={"type": "task.ended", "outcome": outcome, "verdict": verdict}):
                parts.append(f"*Outcome: {outcome}; {verdict}.*")
    return "\n\n".join(filter(None, parts)) + "\n"


def _fenced(text: str, language: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"


async def _import(session: Session, args: ImportArgs) -> Output:
    file = _place(session, args.file)
    if not file.is_file():
        raise UsageError(f"{file} is not a file.")
    header, entries, title = _read_log(session, file) if file.suffix == ".jsonl" else _read_export(file)
    kept: list[Entry] = []
    ids = {0}
    for entry in entries:
        if entry.id <= (kept[-1].id if kept else 0) or entry.parent not in ids:
            raise UsageError(
                f"In {file}, entry {entry.id} is out of order or names no earlier parent. Export it again."
            )
        ids.add(entry.id)
        left_out = isinstance(entry, Prompt) or (isinstance(entry, Fact) and entry.name not in _PORTABLE_FACTS)
        kept.append(Fact(id=entry.id, parent=entry.parent, time=entry.time, name="") if left_out else entry)
    own = Header(folder=str(session.folder), created=header.created)
    id = create(session, own, with_title(kept, title) if title else kept)
    text = f"Imported as session {id}. Continue it with `dus -s {id}`."
    return Output(view=Text(text=text), data={"id": id, "session": id}, switch=id)


def _read_log(session: Session, file: Path) -> tuple[Header, list[Entry], str]:
    log = Log.read(file)
    if log.damaged:
        session.notify(f"Skipped {log.damaged} damaged line(s) of {file}.", "warning")
    return log.header, list(log.entries.values()), skim(file)["title"]


def _read_export(file: Path) -> tuple[Header, list[Entry], str]:
    advice = "Import takes the JSON that `dus export` writes."
    try:
        data: Any = json.loads(file.read_bytes())
    except ValueError as error:
        raise UsageError(f"{file} is not JSON: {error}. {advice}") from error
    if not isinstance(data, dict) or data.get("format") != Header.model_fields["format"].default:
        raise UsageError(f"{file} is not a Duscode session. {advice}")
    try:
        header = Header.model_validate(data)
        if header.version > (known := Header.model_fields["version"].default):
            raise UsageError(f"{file} has format version {header.version}; this Duscode reads {known}. Update Duscode.")
        adapter = TypeAdapter(list[Annotated[Entry, Field(discriminator="kind")]])
        return header, adapter.validate_python(data.get("entries")), str(data.get("title") or "")
    except ValidationError as error:
        raise UsageError(f"{file} is damaged: {describe(error)[:300]}. {advice}") from error


COMMANDS = [
    Command("export", "Write a session out as JSON or Markdown", _export, ExportArgs),
    Command("import", "Make a session here from an export", _import, ImportArgs),
]
