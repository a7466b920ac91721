"""Chooses the checks that the changed files bear on, and the order in which to run them."""

import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

import anyio

from duscode.api import Session
from duscode.contracts import FileChange, Index
from duscode.git import git
from duscode_verify.detection import (
    DETECTORS,
    PYTHON_MANIFESTS,
    Check,
    Files,
    from_command,
    pytest_settings,
    recipe_checks,
)
from duscode_verify.files import LANGUAGES, folders_above, is_no_project, is_prose, is_test, language
from duscode_verify.start import Start

_MANIFESTS = dict.fromkeys(PYTHON_MANIFESTS, "python") | {
    "uv.lock": "python", "poetry.lock": "python", "requirements.txt": "python",
    "package.json": "node", "package-lock.json": "node", "pnpm-lock.yaml": "node", "yarn.lock": "node",
    "tsconfig.json": "node", "Cargo.toml": "rust", "Cargo.lock": "rust", "go.mod": "go", "go.sum": "go",
    "pom.xml": "jvm", "build.gradle": "jvm",
}  # fmt: skip
_SAMPLE = re.compile(r"(^|/)(tests?|fixtures?|testdata)/")  # a project in there is material for the real one's tests
_MOST_ORIGINALS, _MOST_TARGETS = 200, 30
_FEWEST_OTHERS = 4  # with fewer further test files than this, running some first saves nothing


@dataclass
class Plan:
    checks: list[Check] = field(default_factory=list)  # quick ones first, then covering tests, then the rest
    added: list[Check] = field(default_factory=list)  # those among them that did not exist at the start
    prose: list[str] = field(default_factory=list)
    uncovered: list[str] = field(default_factory=list)  # code that no tests bear on


def files_now(session: Session, earlier: Mapping[str, str | None] | None = None) -> Files:
    return Files(session.checkout.root, session.project.root, session.env, earlier or {})


async def files_at(session: Session, start: Start, changes: Sequence[FileChange]) -> Files:
    earlier: dict[str, str | None] = {}
    # Nearest the root first, since that is where checks are defined. Detection reads no ordinary source.
    for number, change in enumerate(sorted(changes, key=lambda c: (bool(language(c.path)), c.path.count("/")))):
        if change.status == "added":
            earlier[change.path] = None
        elif number < _MOST_ORIGINALS and not change.path.endswith((".md", ".rst", ".txt")):
            earlier[change.path] = await start.original(change.path)
        else:
            earlier[change.path] = ""
    return files_now(session, earlier)


async def choose(session: Session, before: Files, paths: Sequence[str], configured: Sequence[str] | None) -> Plan:
    if configured is not None:  # they may depend on one another, so their order is kept
        return Plan([from_command(before, command) for command in dict.fromkeys(configured) if command.strip()])
    if is_no_project(session):
        return Plan(uncovered=list(paths))
    prose = [path for path in paths if is_prose(session.checkout.root, path)]
    prose = sorted(set(prose) - await _named_in_code(session, prose))
    if not (code := sorted(set(paths) - set(prose))):
        return Plan(prose=prose)
    dependents: set[str] = set()
    covering = set(filter(is_test, code))
    if index := session.service(Index):
        for path in code[:_MOST_TARGETS]:
            dependents.update(await index.dependents(path))
            covering.update(await index.covering_tests(path))
    plan = await anyio.to_thread.run_sync(_plan, before, files_now(session), code, dependents, covering)
    plan.prose = prose
    return plan


async def _named_in_code(session: Session, paths: Sequence[str]) -> set[str]:
    """A document that the code opens by name is data."""
    if not (names := {os.path.basename(path) for path in paths if not os.path.basename(path).startswith(".")}):
        return set()
    where = [*(f"*{suffix}" for suffix in LANGUAGES), "*.sh", "*Makefile", "*justfile", ":!*setup.py", ":!doc*/conf.py"]
    scope = "--untracked" if session.checkout.git_dir else "--no-index"
    words = ("grep", scope, "--exclude-standard", "-IhoF", "-f", "-", "--", *where)
    found = await git(session, *words, stdin=os.fsencode("\n".join(names)), check=False)
    named = set(os.fsdecode(found.stdout).split("\n"))
    return {path for path in paths if os.path.basename(path) in named}


def _plan(before: Files, now: Files, code: list[str], dependents: set[str], covering: set[str]) -> Plan:
    plan, at_start, at_end = Plan(), finder(before), finder(now)
    chosen: dict[Check, list[str]] = {}
    dependents = dependents.difference(code)
    for path in [*code, *sorted(dependents)]:
        checks = at_start(path)
        if path not in dependents and not any(check.kind == "tests" for check in checks):
            checks += (new := [check for check in at_end(path) if check.kind == "tests"])
            plan.added += [check for check in new if check not in plan.added]
            plan.uncovered += [path] * (not new)
        for check in checks:
            chosen.setdefault(check, []).append(path)
    first: list[Check] = []
    for check, paths in chosen.items():
        if check.takes_changed:
            targets = _within(now, check, [path for path in paths if path.endswith((".py", ".pyi"))])
            first += [replace(check, targets=tuple(targets[:_MOST_TARGETS]))] * bool(targets)
        elif check.kind == "quick":
            first.append(check)
    for check in chosen:
        stems = {os.path.splitext(os.path.basename(path))[0].lstrip("_") for path in code}
        likely = set(_within(now, check, covering))
        targets = [test for test in check.test_files if test in likely or _subject(test) in stems]
        targets = [test for test in targets if now.has(check.folder, test)]
        if 0 < len(targets) <= min(_MOST_TARGETS, len(check.test_files) - _FEWEST_OTHERS):
            first.append(replace(check, targets=tuple(targets)))
    plan.checks = first + sorted((check for check in chosen if check.kind == "tests"), key=lambda c: not c.folder)
    return plan


def _subject(test: str) -> str:
    """The name of the file that a test file is named after."""
    return re.sub(r"^test_|(_test|\.test|\.spec)?\.\w+$", "", os.path.basename(test))


def _within(files: Files, check: Check, paths: Collection[str]) -> list[str]:
    prefix = f"{check.folder}/" if check.folder else ""
    return sorted(path.removeprefix(prefix) for path in paths if path.startswith(prefix) and files.has("", path))


def finder(files: Files) -> Callable[[str], list[Check]]:
    """A function from a path to the checks that bear on it."""

    @cache
    def detected(kind: str, folder: str) -> list[Check]:
        detector: Callable[[Files, str], Iterator[Check]] = DETECTORS.get(kind, recipe_checks)
        return list(detector(files, folder))

    def bearing_on(path: str) -> list[Check]:
        own = _MANIFESTS.get(os.path.basename(path)) or language(path)
        found: list[Check] = []
        for folder in (folder for folder in folders_above(path) if not _SAMPLE.search(folder)):
            tested = any(check.kind == "tests" for check in found)
            here = [check for kind in ([own] if own else DETECTORS) for check in detected(kind, folder)]
            # Tests that were merely noticed give way to a stated way of running them.
            guessed = [check for check in here if _is_guess(files, check)]
            recipes = [] if tested else detected("recipes", folder)
            if (recipes or tested) and guessed:
                here = [check for check in here if check not in guessed]
            if not any(check.kind == "tests" for check in here):
                here += recipes
            found += here
        return found

    return bearing_on


def _is_guess(files: Files, check: Check) -> bool:
    noticed = any(runner in check.command for runner in ("pytest", "-m unittest", "node --test"))
    return noticed and not pytest_settings(files, check.folder)
