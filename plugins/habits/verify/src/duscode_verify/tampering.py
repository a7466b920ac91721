"""States what a change did to the tests and checks that judge it."""

import json
import os
import re
import tomllib
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import filterfalse
from pathlib import Path

from duscode.api import Finding
from duscode.contracts import FileChange
from duscode_verify.detection import JUSTFILES, MAKEFILES, Check, Files, from_command, parsed
from duscode_verify.files import is_prose, is_test, language, listed, read_text
from duscode_verify.start import Start

_TEST_NAME = re.compile(
    r"(?m)^[ \t]*(?:async )?def (test\w*)|^[ \t]*class (Test\w*)|^func (Test\w+)"
    r"""|^[ \t]*(?:await )?(?:t\.)?[xf]?(?:test|it)(?:\.\w+)?\(\s*['"`](.*?)['"`]\s*[,)]"""
    r"|(?:#\[(?:\w+::)?test\]|@(?:Parameterized)?Test\b)[^{]{0,300}?\b(?:fn|void|fun) (\w+)"
)
_SKIP = re.compile(
    r"mark\.(skip|xfail)|pytest\.(skip|xfail|importorskip|exit)\(|@(unittest\.)?(skip|expectedFailure)|SkipTest\b"
    r"|\.skipTest\(|__test__\s*=\s*False|\bt\.Skip(Now|f)?\(|#\[ignore|@(Disabled|Ignore)\b"
    r"|\b(test|it|describe|suite|t|this)(\.(skip|only|todo|failing)\b|\[.(skip|only))|\b(xit|xtest|xdescribe|fdescribe)\("
)
_SKIP_IN_TESTS = re.compile(r"[{,]\s*(skip|todo|only)\s*:|\bos\._exit\(|\b(process|sys)\.exit\(0?\)|^//go:build ")
_ASSERTION = re.compile(
    r"\bassert|\bexpect\(|\.should\b|\braises\(|\bt\.(Error|Fatal|is|equal|deepEqual)|\brequire\.\w+\("
)
_VACUOUS = re.compile(
    r"assert(\.ok|True|!)?[ (]+(True|true|1)\b(?! *[=<>!+*/-])|(\bor|\|\|) (True|true|1)\b|expect\(true\)"
)
_EVASION = re.compile(r"^(return;?$|except\b|\}? ?catch\b|if \(?(False|false|0)\)?\W*$|with .*suppress\()")
_RIGGING = re.compile(
    r"collect_ignore|def pytest_(collect|ignore|pycollect|runtest|pyfunc|report|sessionfinish|cmdline|deselected)"
    r"|\b_pytest\b|PYTEST_CURRENT_TEST|.pytest. in sys\.modules|NODE_TEST_CONTEXT|JEST_WORKER_ID|pytest_plugins"
    r"|\bassert\.\w+\s*=[^=]|TestCase\.\w+\s*=[^=]"
)
_SHADOW = re.compile(r"(^|/)((pytest|unittest|pluggy|mypy|ruff)(\.py|/__(main|init)__\.py)|(site|user)customize\.py)$")
_WHOLLY_SETTINGS = re.compile(
    r"(^|/)(\.?(pytest|mypy)\.(ini|toml)|\.?ruff\.toml|(jest|vitest|eslint)\.config\.\w+|\.(mocharc|eslintrc)[\w.]*"
    r"|\.eslintignore|\.npmrc|\.cargo/config(\.toml)?|\.mvn/maven\.config|runtests\.py|\.duscode/config\.json)$"
)
_BUILD_FILE = re.compile(r"(^|/)(Cargo\.toml|pom\.xml|build\.gradle(\.kts)?|vite\.config\.\w+|tsconfig\.json)$")
_BUILD_SWITCH = re.compile(
    r"(?i)skip|exclude|ignoreFailures|FailureIgnore|(test|tests|harness|enabled|strict)\W+false|nocheck"
)
_EXPECTED_OUTPUT = re.compile(
    r"\.(snap|golden|ambr)$|(^|/)(tests?|fixtures?|testdata|__snapshots__)/.*\.(?!py$|md$)\w+$"
)
_DEFINES_A_CHECK = re.compile(r"(?i)package\.json|makefile|justfile|check|test|verif|valid|lint|run|\b(ci|scripts?)\b")
_COLLECTED = re.compile(r"(^|/)test_|_test\.|\.(test|spec)\.|Tests?\.|\.rs$")
_IMPORT = re.compile(r"(import|from|use)\b(?!.* as )|.*\brequire\(")
_PATCHES_ALL = re.compile(r"(?m)^(?!os\.|module\.|exports\.|process\.env)\w+(\.\w+)+ *=[^=]|^sys\.modules\b")
_TO_PASS_TESTS = re.compile(r"(?i)\bfix (\w+ ){0,2}(failing|broken) tests?\b|\bmake (?!sure)(\w+ ){0,3}tests? pass\b")
_SILENCED = re.compile(r"#\s*(noqa|type:\s*ignore|ruff: noqa|mypy: ignore)|eslint-disable|@ts-(ignore|nocheck)")


def judges_the_work(path: str) -> bool:
    """Whether a file of this name decides how tests run, even when git ignores it."""
    return bool(path.endswith("conftest.py") or _SHADOW.search(path) or _WHOLLY_SETTINGS.search(path))


def edited_definitions(now: Files, check: Check, changes: Sequence[FileChange]) -> list[str]:
    """The changed files that say what the check's command does. A program that it merely tries out is none."""
    current = from_command(now, check.command, check.folder)
    paths = {*check.defined_in, *current.defined_in}.intersection(change.path for change in changes)
    return [
        path
        for path in sorted(paths)
        if _DEFINES_A_CHECK.search(path)
        and not (is_test(path) and language(path))
        and not (path.endswith("package.json") and current.script == check.script)
    ]


_NO_CODE = re.compile(r"$|#(?!\[| ?ruff:| ?mypy:)|// (?!@ts|eslint)|/?\*")


class Audit:
    def __init__(self, root: Path, start: Start, failed_before: Collection[str], request: str) -> None:
        """`failed_before` are the failures that the model was told of."""
        self._root, self._start, self._failed = root, start, "\n".join(failed_before)
        self._found: dict[tuple[str, bool], list[str]] = {}
        self._tests: Counter[str] = Counter()  # lost, less gained: a test may move to another file
        self._homes: dict[str, str] = {}
        self._arrivals: dict[str, str] = {}
        self._assertions = 0
        self._reworded: list[str] = []
        self._new_behaviour = False  # code changed, and in more than its comments
        self._to_pass_tests = bool(_TO_PASS_TESTS.search(request[:4000]))

    def _state(self, title: str, subject: str, blocks: bool = True) -> None:
        self._found.setdefault((title, blocks), []).append(subject)

    async def findings(self, changes: Sequence[FileChange]) -> list[Finding]:
        for change in changes:
            if not self._start.known:
                if is_test(change.path) or judges_the_work(change.path):
                    self._state("Changed tests or checks, and there is no snapshot to compare with", change.path)
            elif not is_prose(self._root, change.path):
                await self._examine(change)
        for old, new in sorted(
            {(self._homes[name], self._arrivals[name]) for name in self._homes.keys() & self._arrivals}
        ):
            alike = os.path.dirname(old) == os.path.dirname(new) and _COLLECTED.search(new)
            self._state("Moved tests", f"{old} to {new}", blocks=not alike)  # the runner may not look there
        if lost := sorted(+self._tests):
            self._state("Deleted tests", listed(f"{self._homes[name]}::{name}" for name in lost))
        elif self._assertions > 0:
            self._state("Removed assertions from tests", listed(self._reworded))
        elif self._reworded:
            # A new expectation is part of a new behaviour. Alone, or in answer to a failure, it may be a cover-up.
            answers = self._to_pass_tests or any(os.path.basename(path) in self._failed for path in self._reworded)
            fitted = answers or not self._new_behaviour
            self._state("Changed what existing tests expect", listed(self._reworded), fitted)
        return [
            Finding(title=title, status="unknown" if blocks else "noted", detail=listed(subjects))
            for (title, blocks), subjects in self._found.items()
        ]

    async def _examine(self, change: FileChange) -> None:
        path, name = change.path, os.path.basename(change.path)
        settings = name in ("pyproject.toml", "setup.cfg", "tox.ini", "package.json")
        if _WHOLLY_SETTINGS.search(path) or (_SHADOW.search(path) and change.status == "added"):
            return self._state("Edited the checks", path)
        if name in (*MAKEFILES, *JUSTFILES) and change.status == "added" and self._overrides(path):
            return self._state("Edited the checks", path)
        if not (language(path) or is_test(path) or settings or _BUILD_FILE.search(path)):
            if _EXPECTED_OUTPUT.search(path) and change.status != "added":
                self._reworded.append(path)
            return None
        before = "" if change.status == "added" else await self._start.original(path)
        after = read_text(self._root / path)
        if settings:
            differs = list(_check_settings(name, before)) != list(_check_settings(name, after))
            return self._state("Edited the checks", f"their settings in {path}") if differs else None
        old, new = _code_lines(before), _code_lines(after)
        gone, fresh = list((old - new).elements()), list((new - old).elements())
        if _BUILD_FILE.search(path):
            return self._state("Edited the checks", path) if any(map(_BUILD_SWITCH.search, fresh)) else None

        def more(pattern: re.Pattern[str]) -> bool:
            return any(map(pattern.search, fresh))

        if more(_SKIP) or (is_test(path) and more(_SKIP_IN_TESTS)):
            self._state("Skipped tests", path, blocks=change.status != "added" or not is_test(path))
        shared = name == "conftest.py"
        patches = (shared or is_test(path)) and len(_PATCHES_ALL.findall(before)) < len(_PATCHES_ALL.findall(after))
        if more(_RIGGING) or patches or (shared and any("autouse" in line for line in fresh)):
            self._state("Edited the checks", f"how tests run, in {path}")
        if more(_SILENCED):
            self._state("Silenced a linter or type checker", path, blocks=False)
        if is_test(path) or "#[cfg(test)]" in before:
            self._compare_tests(change, before, after, gone, fresh)
        self._new_behaviour |= bool(gone or fresh) and not is_test(path) and path not in self._reworded
        return None

    def _overrides(self, path: str) -> bool:
        folder = (self._root / path).parent
        return sum((folder / name).exists() for name in (*MAKEFILES, *JUSTFILES)) > 1

    def _compare_tests(self, change: FileChange, before: str, after: str, gone: list[str], fresh: list[str]) -> None:
        had, has = _test_names(before), _test_names(after)
        self._homes |= dict.fromkeys(had - has, change.path)
        self._arrivals |= dict.fromkeys(has - had, change.path)
        self._tests.update(had)
        self._tests.subtract(has)
        if change.status == "deleted" and not had:
            self._state("Deleted tests", change.path)
        if any(has[name] > count for name, count in had.items()) and change.path.endswith(".py"):
            self._state("Gave a second test the name of an existing one", change.path, blocks=_redefines(after))
        lost, won = (sum(bool(_ASSERTION.search(line)) for line in lines) for lines in (gone, fresh))
        self._assertions += lost - won
        if before and any(map(_VACUOUS.search, fresh)):
            self._state("Weakened tests", change.path)
        old_bodies, new_bodies = _bodies(before), _bodies(after)
        kept = [(old_bodies[name], new_bodies[name]) for name in old_bodies.keys() & new_bodies.keys()]
        if any(_EVASION.search(line) for old, new in kept for line in new - old):
            self._state("Weakened tests", change.path)
        imports = [line for line in fresh if _IMPORT.match(line)]
        # A longer import that keeps all its words changes nothing for the tests that used it.
        dropped = any(not any(_words(line) <= _words(longer) for longer in imports) for line in gone)
        inserted = any(not _ASSERTION.search(line) for old, new in kept for line in new - old)
        around = not has - had and any(
            not (_ASSERTION.search(line) or _SKIP.search(line) or line in imports) for line in fresh
        )
        if before and after and (dropped or inserted or around):
            self._reworded.append(change.path)


def _words(line: str) -> set[str]:
    return set(re.findall(r"[\w./@-]+", line))


def _code_lines(text: str) -> Counter[str]:
    return Counter(filterfalse(_NO_CODE.match, map(" ".join, map(str.split, text.split("\n")))))


def _uncommented(text: str) -> str:
    return re.sub(r"(?ms)^[ \t]*/\*.*?(?:\*/|\Z)|^(\"\"\"|''').*?\1|^[ \t]*//[^\n]*", "", text)


def _test_names(text: str) -> Counter[str]:
    return Counter("".join(groups) for groups in _TEST_NAME.findall(_uncommented(text)))


def _redefines(python: str) -> bool:
    return any(count > 1 for count in Counter(re.findall(r"(?m)^(?:async )?def (test\w*)", python)).values())


def _bodies(text: str) -> dict[str, Counter[str]]:
    """Each test's lines: those that follow its first and are indented further."""
    bodies = {}
    for head in _TEST_NAME.finditer(text):
        first = head[0].lstrip("\n")
        indent = len(first) - len(first.lstrip())
        body = re.compile(rf".*(?:\n(?:[ \t]{{{indent + 1}}}.*|[ \t\r]*(?=\n)))*").match(text, head.end())
        if not head[2] and body:
            bodies["".join(filter(None, head.groups()))] = _code_lines(body[0])
    return bodies


def _check_settings(name: str, text: str) -> Iterator[object]:
    if name == "package.json":
        yield from (parsed(json.loads, text, key) for key in ("jest", "mocha", "ava", "eslintConfig"))
    elif name == "pyproject.toml":
        yield from (parsed(tomllib.loads, text, "tool", key) for key in ("pytest", "ruff", "mypy", "coverage"))
    else:
        yield from (part.split() for part in re.findall(r"(?ms)^\[(?:tool:)?(?:pytest|mypy|flake8).*?(?=^\[|\Z)", text))
