"""Commands that a command reaches by a name: scripts in files, package scripts, git aliases, other machines."""

import json
import os
import re
import shlex
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from duscode.api import Act, Effect, Reach, Run, Unknown, Write
from duscode.effects import only_reads
from duscode.programs import Deed
from duscode_shell.analysis import embedded, marks, ours
from duscode_shell.analysis.findings import TooLarge

if TYPE_CHECKING:
    from duscode_shell.analysis.invocation import Invocation

_OF_THIS_CHECKOUT = (Deed.INSTALL, Deed.OUTSIDE, Deed.DISCARD, Deed.CLEAN, Deed.CLEAN_IGNORED)
_MOST_FOLLOWED = 4
#: Programs whose names, unlike `render` or `init`, no other program takes as a subcommand of its own.
_NEVER_VERBS = (
    "git", "gh", "sudo", "bash", "sh", "python", "python3", "npm", "npx", "pnpm", "yarn", "cargo", "docker", "kubectl",
    "helm", "terraform", "aws", "gcloud", "az", "psql", "mysql",
)  # fmt: skip


def _grave(call: "Invocation", effects: list[Effect]) -> list[Effect]:
    def is_wipe(effect: Effect) -> bool:
        everything = ("/", call.found.home)
        return (
            isinstance(effect, Write)
            and effect.deletes
            and str(effect.path).removesuffix("*").rstrip("/") in (place.rstrip("/") for place in everything)
        )

    return [e for e in effects if is_wipe(e) or (isinstance(e, Act) and e.name not in _OF_THIS_CHECKOUT)]


def skim(call: "Invocation", name: str, text: str, arguments: Sequence[str] = ()) -> None:
    """Names the grave things in a script. It may never get to those lines, so they ask and are not blocked."""
    found = call.found
    if name in found.following or len(found.following) >= _MOST_FOLLOWED or marks.ANY.search(text):
        return
    found.following.add(name)
    steps = found.steps
    with found.aside() as effects, suppress(TooLarge):
        call.script(text, arguments)
    found.steps = steps + (found.steps - steps) // 4  # a long script must not make a short command too large
    found.following.remove(name)
    acts = [effect if isinstance(effect, Act) else Act("delete everything") for effect in _grave(call, effects)]
    for what in dict.fromkeys(a.subject if a.name == Deed.GRAVE_SCRIPT else f"{name} can {a.name}" for a in acts):
        found.add(Act(Deed.GRAVE_SCRIPT, what, by=call.effect))


def package_script(call: "Invocation", name: str) -> bool:
    """Whether package.json has this script."""
    try:
        scripts = dict(json.loads(call.found.content("package.json", call.folder) or "{}")["scripts"])
    except (ValueError, KeyError, TypeError):
        scripts = {}
    for key in (f"pre{name}", name, f"post{name}"):
        if isinstance(scripts.get(key), str):
            skim(call, f"the script '{key}'", scripts[key])
    return name in scripts


def make_target(call: "Invocation", name: str) -> None:
    text = call.found.content("Makefile", call.folder) or ""
    if recipe := re.search(rf"^{re.escape(name)}\s*:(?!=).*\n((?:\t.*\n?)+)", text, re.MULTILINE):
        lines = re.sub(r"(?m)^\t[@+-]*", "", recipe[1])
        skim(call, f"the target '{name}'", re.sub(r"(?<!\$)\$\((\w+)\)", r"${\1:-x}", lines).replace("$$", "$"))


def git_alias(call: "Invocation", name: str) -> None:
    """An unknown subcommand may be an alias, given with -c or in a configuration."""
    given = [value.partition("=") for value in call.values("git-setting")]
    meanings = [meaning for key, _, meaning in given if key.lower() == f"alias.{name}"]
    for path in ("~/.gitconfig", "~/.config/git/config", f"{call.found.root}/.git/config"):
        text = call.found.content(path.replace("~", call.found.home, 1 if path[0] == "~" else 0), "/") or ""
        for section in re.findall(r"(?ms)^\s*\[alias\](.*?)(?=^\s*\[|\Z)", text):
            meanings += [m.strip('"') for m in re.findall(rf"(?m)^\s*{re.escape(name)}\s*=\s*(.*?)\s*$", section)]
    if name not in call.found.following:
        call.found.following.add(name)
        for meaning in meanings:
            script = meaning[1:] if meaning.startswith("!") else f"git {meaning}"
            call.script(f'{script} "$@"', call.argv[call.argv.index(name) + 1 :])
        call.found.following.remove(name)


def stranger(call: "Invocation") -> None:
    """A program that is not in the table: what its name says of it, and what it is handed to run."""
    verb = next((word for word in call.sorted.operands[:1] if not re.search(r"[./\s]", word)), "")
    if deed := embedded.task_deed(f"{call.name}:{verb}"):  # ./deploy.sh, or `ourtool publish`
        call.deed(deed)
    words = call.argv[1:]
    # As in `aws-vault exec live -- terraform apply` or `retry git push`. It is a guess, so it never blocks.
    starts = [n + 1 for n, word in enumerate(words[:-1]) if word in ("--", "exec", "run", "--command")]
    for start in [0] * (len(words) > 1) + starts[:_MOST_FOLLOWED]:
        if words[start] in _NEVER_VERBS or (call.argv[start] == "--" and call.found.table.find(words[start])):
            skim(call, call.name, shlex.join(map(marks.shown, words[start:])))


def elsewhere(call: "Invocation", analyse: Callable[[], object]) -> None:
    """A command on a server or in a container. Its paths are not ours, but its deeds count."""
    with call.found.aside() as effects:
        analyse()
    for effect in _grave(call, effects):
        call.found.add(effect)
    if any(isinstance(effect, Unknown) and effect.hides == "command" for effect in effects):
        call.found.hidden("a command that runs elsewhere is known only when it runs", call.effect)
    if "remote" in call.traits and not only_reads(e for e in effects if not _is_quiet(e)):
        call.deed(Deed.SERVER)


def _is_quiet(effect: Effect) -> bool:
    looks = isinstance(effect, Run) and effect.extent == "reads"
    return looks or (isinstance(effect, Act) and effect.name == Deed.OUTSIDE)


def inline_code(call: "Invocation", code: str) -> None:
    code = marks.tame(call.found.streamed(code))
    if marks.FETCHED in code:
        call.deed(Deed.RUN_FETCHED)
    if ours.is_driven_by(code):
        call.deed(Deed.RIGHTS)
    if any(map(embedded.sql_deed, embedded.statements_in(code))):
        call.deed(Deed.DESTROY_DATA)
    for script in embedded.commands_in(code):
        with call.found.aside() as effects:
            call.script(script)
        for effect in effects:
            if isinstance(effect, Act | Write):
                call.found.add(effect)
    for host, port, _ in embedded.addresses_in(code):
        call.found.add(Reach(marks.shown(host), port, by=call.effect))
    for use, path in embedded.files_in(code):
        path = re.sub("^~(?=/|$)", lambda _: call.found.home, path)
        if not path.startswith("/") or os.path.exists("/" + path.split("/")[1]):  # not a URL's path
            call.file(path, "delete" if use == "delete" else "write" if use == "write" else "read", use == "delete")
