"""dus plugins: what is installed in the environment that runs Duscode, and what is switched on."""

import os
import re
import shutil
import sys
import sysconfig
from importlib import invalidate_caches
from importlib.metadata import Distribution, EntryPoint, entry_points
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from pydantic import Field

from duscode.api import (
    Args,
    Command,
    CoreSettings,
    DusError,
    Launch,
    Output,
    Session,
    Table,
    Takes,
    UsageError,
    suggest,
)
from duscode_manage.config import edit

_TEMPLATE_NAME = "acme"


class NameArgs(Args):
    name: Annotated[str, Takes.WORD]


class AddArgs(Args):
    source: Annotated[str, Takes.WORD] = Field(description="A folder, a wheel, a git URL or a package's name")
    editable: bool = Field(False, description="Follow changes to the folder's source")


def _installed() -> dict[str, EntryPoint]:
    invalidate_caches()
    return {entry.name: entry for entry in entry_points(group="duscode.plugins")}


def _named(name: str) -> tuple[str, Distribution]:
    """By the plugin's name or its package's."""
    installed = _installed()
    for entry in installed.values():
        if entry.dist and name in (entry.name, entry.dist.name):
            return entry.name, entry.dist
    raise UsageError(f"No plugin '{name}' is installed.{suggest(name, installed)} `dus plugins` lists them.")


async def _list(session: Session, args: Args) -> Output:
    plugins, switches = session.engine.plugins, session.settings(CoreSettings).plugins
    data = [
        {
            "name": name,
            "version": entry.dist.version,
            "state": "failed" if name in plugins.failed else "on" if switches.get(name, True) else "off",
            "description": plugins.failed.get(name) or entry.dist.metadata["Summary"] or "",
        }
        for name, entry in sorted(_installed().items())
        if entry.dist
    ]
    rows = [list(plugin.values()) for plugin in data]
    return Output(view=Table(columns=["Plugin", "Version", "State", "Does"], rows=rows), data=data)


async def _enable(session: Session, args: NameArgs) -> str:
    name, _ = _named(args.name)
    edit(session, lambda data: data.get("plugins", {}).pop(name, None))
    return f"{name} is on from the next start of dus."


async def _disable(session: Session, args: NameArgs) -> str:
    name, _ = _named(args.name)
    if name == "manage":
        raise UsageError('That would switch this command off too. To do so, set "plugins" in the settings by hand.')
    edit(session, lambda data: data.setdefault("plugins", {}).update({name: False}))
    return f"{name} is off from the next start of dus."


async def _add(session: Session, args: AddArgs) -> str:
    local = session.folder / os.path.expanduser(args.source)
    source = str(local.resolve()) if local.exists() else args.source
    if source.startswith((".", "~", "-")) or (source.startswith("/") and not local.exists()):
        raise UsageError(f"{args.source} does not exist. Give a folder, a wheel, a git URL or a package's name.")
    before = _installed()
    await _run_installer(session, "install", *["--editable"] * args.editable, source)
    added = [name for name in _installed() if name not in before]
    return f"Installed {', '.join(added)}." if added else f"Installed {args.source}; it brings no new plugin."


async def _remove(session: Session, args: NameArgs) -> str:
    name, package = _named(args.name)
    await _run_installer(session, "uninstall", package.name)
    return f"Removed {name}."


async def _run_installer(session: Session, verb: str, *words: str) -> None:
    """pip's and pipx's environments have pip; uv's have none."""
    if find_spec("pip"):
        argv = [sys.executable, "-P", "-m", "pip", verb, "--quiet", *["--yes"] * (verb == "uninstall"), *words]
    elif uv := shutil.which("uv", path=session.env.get("PATH")):
        options = ["--compile-bytecode", "--refresh"] * (verb == "install")
        argv = [uv, "pip", verb, "--quiet", "--python", sys.executable, *options, *words]
    else:
        raise DusError(f"Duscode's environment, {sys.prefix}, has no pip, and uv is not on PATH. Install one of them.")
    # Not in the project, whose uv.toml could name another index.
    launch = Launch(argv, Path(sys.prefix), sandbox="none")
    finished = await (await session.start(launch)).communicate()
    if finished.status:
        raise DusError(f"The installer failed:\n{finished.stdout.decode(errors='replace')[-3000:]}")


async def _new(session: Session, args: NameArgs) -> str:
    name = args.name.removeprefix("duscode-")
    if not re.fullmatch(r"[a-z][a-z0-9]*", name):
        raise UsageError("A plugin's name is lower-case letters and digits, such as `billing`.")
    if name in _installed():
        raise UsageError(f"A plugin called '{name}' is installed already. Choose another name.")
    folder = session.folder / f"duscode-{name}"
    if folder.exists():
        raise UsageError(f"{folder} exists already. Choose another name, or another folder.")

    def renamed(text: str) -> str:
        for spell in (str.lower, str.title, str.upper):
            text = text.replace(spell(_TEMPLATE_NAME), spell(name))
        return text

    template = Path(sysconfig.get_path("purelib"), "duscode_manage_template")
    for source in template.rglob("*"):
        if source.suffix in (".py", ".toml", ".md", ".typed"):
            target = folder / renamed(str(source.relative_to(template)))
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_text(renamed(source.read_text(encoding="utf-8")), encoding="utf-8")
    return f"Made {folder.name}/. Install it with: dus plugins add --editable ./{folder.name}"


COMMANDS = [
    Command("plugins", "List the installed plugins", _list),
    Command("plugins list", "List the installed plugins", _list),
    Command("plugins add", "Install a plugin", _add, AddArgs),
    Command("plugins remove", "Uninstall a plugin", _remove, NameArgs),
    Command("plugins enable", "Switch a plugin on", _enable, NameArgs),
    Command("plugins disable", "Switch a plugin off", _disable, NameArgs),
    Command("plugins new", "Start a plugin from the template", _new, NameArgs),
]
