"""Finds a folder's checks in the project's own files."""

import json
import os
import re
import shlex
import shutil
import tomllib
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from duscode_verify.files import folders_above, read_text, walk

MAKEFILES, JUSTFILES = ("GNUmakefile", "makefile", "Makefile"), ("justfile", "Justfile", ".justfile")
PYTHON_MANIFESTS = ("pyproject.toml", "setup.py", "setup.cfg", "tox.ini", "pytest.ini", "manage.py")
_PYTEST_FILE = re.compile(r"(^|/)(test_[^/]*|[^/]*_test)\.py$")
_LINTER = re.compile(r"\b(ruff|mypy|\w*pyright|flake8|pylint|black|eslint|tsc|biome|prettier|clippy|vet|lint|fmt)\b")
_SCRIPT = re.compile(
    r"(?:^|[;&|\n])\s*@?(?:(?:\S*/)?(?:bash|sh|python[\d.]*|node|ruby|perl)\s+(?:-\w+\s+)*)?([\w./-]+)"
)


@dataclass(frozen=True)
class Check:
    command: str
    folder: str = ""
    kind: Literal["tests", "quick"] = "tests"
    script: str = ""  # what the command stands for, where a project file says
    defined_in: tuple[str, ...] = ()
    env: tuple[tuple[str, str], ...] = ()
    targets: tuple[str, ...] = ()  # files that follow the command, relative to its folder
    #: For a runner that takes test files: all that it would run.
    test_files: tuple[str, ...] = field(default=(), compare=False)
    takes_changed: bool = False  # it is given the changed files
    missing: str = ""  # the program that it needs and that is not installed

    @property
    def line(self) -> str:
        return " ".join([self.command, *(shlex.quote("./" * t.startswith("-") + t) for t in self.targets)])

    @property
    def title(self) -> str:
        return self.line + (f" (in {self.folder})" if self.folder else "")


class Files:
    """A project's files at one moment: those on disk, but for `earlier` texts, where None means absent."""

    def __init__(self, root: Path, main: Path, env: Mapping[str, str], earlier: Mapping[str, str | None]) -> None:
        self.root, self.main, self.env, self._earlier = root, main, env, earlier

    def has(self, folder: str, *names: str) -> str | None:
        for path in (os.path.join(folder, name) for name in names):
            if self._earlier[path] is not None if path in self._earlier else os.path.isfile(self.root / path):
                return path
        return None

    def text(self, folder: str, *names: str) -> str:
        if not (path := self.has(folder, *names)):
            return ""
        return (self._earlier.get(path) if path in self._earlier else read_text(self.root / path)) or ""

    def below(self, folder: str) -> list[str]:
        prefix = f"{folder}/" if folder else ""
        gone = (path.removeprefix(prefix) for path in self._earlier if path.startswith(prefix))
        return sorted(p for p in {*walk(self.root / folder), *gone} if self._earlier.get(prefix + p, "") is not None)

    def which(self, program: str) -> str | None:
        return shutil.which(program, path=self.env.get("PATH"))


def parsed(load: Callable[[str], Any], text: str, *keys: str) -> dict[str, Any]:
    """The table at `keys`; empty when it is absent or the file is broken."""
    with suppress(ValueError, KeyError, TypeError, RecursionError):
        node = load(text)
        for key in keys:
            node = node[key]
        return node if isinstance(node, dict) else {}
    return {}


def from_command(files: Files, command: str, folder: str = "") -> Check:
    """Follows a command into the package scripts, recipes and script files that it runs."""
    texts, paths, seen = [command], [], set[tuple[str, str]]()
    for text in texts:
        for path, script in _definitions(files, folder, text):
            if (path, script) not in seen and len(seen) < 20:
                seen.add((path, script))
                paths.append(path)
                texts.append(script)
    whole = "\n".join(texts)
    quick = _LINTER.search(command) and not re.search(r"test|jest|mocha|spec\b", re.sub(r"\S*/\S*", "", whole))
    return Check(command, folder, "quick" if quick else "tests", "\n".join(texts[1:]), tuple(dict.fromkeys(paths)))


def _definitions(files: Files, folder: str, text: str) -> Iterator[tuple[str, str]]:
    scripts = parsed(json.loads, files.text(folder, "package.json"), "scripts")
    for name in re.findall(r"\b(?:npm|pnpm|yarn|bun)(?: -\S+)*(?: run)?(?: -\S+)* ([\w:.-]+)", text):
        for key in (f"pre{name}", name, f"post{name}"):
            if isinstance(scripts.get(key), str):
                yield os.path.join(folder, "package.json"), scripts[key]
    for program, target in re.findall(r"\b(make|just)\b(?: -\S+)* ?([\w-]*)", text):
        names = MAKEFILES if program == "make" else JUSTFILES
        if path := files.has(folder, *names):
            yield path, recipe(files.text(folder, *names), target) or ""
    for word in _SCRIPT.findall(text):
        path = os.path.normpath(os.path.join(folder, word))
        if not path.startswith(("/", "..", ".venv/", "venv/", "node_modules/")) and files.has("", path):
            is_shell = not path.endswith((".py", "js", ".rb", ".pl", "gradlew", "mvnw"))
            yield path, files.text("", path)[:20_000] if is_shell else ""


def recipe(text: str, target: str, depth: int = 3) -> str | None:
    """The commands of a make or just target, after those of the targets that it needs."""
    pattern = rf"(?m)^@?(?:[\w-]+ )*{re.escape(target)}(?: [^:\n]*)?:(?!=)(.*)\n?((?:[ \t]+.*\n?|\r?\n)*)"
    if not target or not (found := re.search(pattern, text)):
        return None
    needs, _, inline = found[1].partition("#")[0].partition(";")
    earlier = [recipe(text, name, depth - 1) for name in needs.split()] if depth else []
    return "\n".join(part.strip() for part in (*earlier, inline, found[2]) if part and part.strip())


def pytest_settings(files: Files, folder: str) -> str:
    sections = [("pytest.ini", "pytest"), (".pytest.ini", "pytest"), ("pytest.toml", "pytest"), ("tox.ini", "pytest")]
    sections += [("pyproject.toml", r"tool\.pytest[\w.]*"), ("setup.cfg", "tool:pytest")]
    found = (re.search(rf"(?ms)^\[{section}\].*?(?=^\[|\Z)", files.text(folder, name)) for name, section in sections)
    return next((section[0] for section in found if section), "[pytest]" if files.has(folder, "pytest.ini") else "")


def python_checks(files: Files, folder: str) -> Iterator[Check]:
    if folder and not files.has(folder, *PYTHON_MANIFESTS):
        return
    python, programs = _python_environment(files, folder)
    tools = parsed(tomllib.loads, files.text(folder, "pyproject.toml"), "tool")

    def quick(program: str, arguments: str, takes_changed: bool = False) -> Check:
        own = programs and (programs / program).exists()
        missing = "" if own or files.which(program) else program
        command = f"{python} -m {program} {arguments}" if own else f"{program} {arguments}"
        return Check(command.strip(), folder, "quick", takes_changed=takes_changed, missing=missing)

    if "ruff" in tools or files.has(folder, "ruff.toml", ".ruff.toml"):
        yield quick("ruff", "check --no-fix --output-format=concise")
    if "mypy" in tools or files.has(folder, "mypy.ini", ".mypy.ini"):
        yield quick("mypy", "", takes_changed="files" not in tools.get("mypy", ()))
    paths, settings = files.below(folder), pytest_settings(files, folder)
    tests = [path for path in paths if _PYTEST_FILE.search(path)]
    # Without this, the tests of a src layout could import an installed copy, or another checkout's code.
    env = (("PYTHONPATH", "src"),) if any(p.startswith("src/") and p.endswith(".py") for p in paths) else ()
    if not settings and (runner := files.has(folder, "tests/runtests.py", "runtests.py", "manage.py")):
        command = f"{python} {os.path.relpath(runner, folder or '.')}{' test' * runner.endswith('manage.py')}"
        yield Check(command, folder, env=(("PYTHONPATH", "src:." if env else "."),))
    elif settings or tests:
        sample = "".join(files.text(folder, path) for path in tests[:5])
        has_pytest = not programs or (programs / "pytest").exists()
        if settings or has_pytest or "unittest" not in sample or "pytest" in sample:
            roots = re.search(r"(?m)^testpaths\s*=\s*(\[[^\]]*\]|.*(?:\n[ \t]+.*)*)", settings)
            starts = tuple(f"{name.rstrip('/')}/" for name in re.findall(r"[\w./-]+", roots[1])) if roots else ("",)
            tests = [] if re.search("ignore|norecursedirs", settings) else [t for t in tests if t.startswith(starts)]
            command = f"{python} -m pytest -q"
            if not programs and python in ("python", "python3"):  # pytest is installed apart, as by pipx
                command, env = "pytest -q", (("PYTHONPATH", ".:src" if env else "."),)
            yield Check(command, folder, env=env, test_files=tuple(tests))
        else:
            top = os.path.commonpath([os.path.dirname(path) for path in tests])
            start = f" -s {shlex.quote(top)}" if top and not files.has(folder, f"{top}/__init__.py") else ""
            yield Check(f"{python} -m unittest discover{start}", folder, env=env)


def _python_environment(files: Files, folder: str) -> tuple[str, Path | None]:
    """How to start the project's Python, and the folder of its programs where that is known."""
    above = folders_above(os.path.join(folder, "_"))
    places = [root / up / name for root in (files.root, files.main) for up in above for name in (".venv", "venv")]
    places += [Path(files.env[name]) for name in ("VIRTUAL_ENV", "CONDA_PREFIX") if files.env.get(name)]
    for place in places:
        if (python := place / "bin/python").exists():
            shown = os.path.relpath(python, files.root / folder) if place.is_relative_to(files.root) else str(python)
            return shlex.quote(shown), python.parent
    for lock, tool in (("uv.lock", "uv"), ("poetry.lock", "poetry"), ("pdm.lock", "pdm"), ("Pipfile", "pipenv")):
        if any(files.has(up, lock) for up in above) and files.which(tool):
            return f"{tool} run python", None
    name = "python3" if files.which("python3") else "python"
    programs = Path(files.which(name) or "/usr/bin/python").parent
    if (pytest := files.which("pytest")) and (python := Path(pytest).with_name("python3")).exists():
        return name if python.parent == programs else shlex.quote(str(python)), python.parent
    return name, None if pytest else programs


def node_checks(files: Files, folder: str) -> Iterator[Check]:
    if folder and not files.has(folder, "package.json"):
        return
    package = files.text(folder, "package.json")
    scripts, manager = parsed(json.loads, package, "scripts"), _package_manager(files, folder)
    if package.strip("{} \r\n") and not parsed(json.loads, package):
        yield Check("npm test", folder)  # which says what is wrong with the file
        return
    for name in ("typecheck", "type-check", "check-types", "lint", "test"):
        script = scripts.get(name)
        if isinstance(script, str) and not re.search(r"no test specified|--fix\b|--write\b", script):
            found = from_command(
                files, "npm test" if (manager, name) == ("npm", "test") else f"{manager} run {name}", folder
            )
            kind: Any = "tests" if name == "test" else "quick"
            # CI keeps runners from watching, and from writing the snapshots that they should compare.
            own = _script_tests(files, folder, script) if name == "test" and manager != "bun" else ()
            yield Check(found.command, folder, kind, found.script, found.defined_in, (("CI", "true"),), test_files=own)
            if name == "test":
                return
    tests = [path for path in files.below(folder) if re.search(r"(^|/)test/|[._-]test\.|(^|/)test[.-]", path)]
    if any("node:test" in files.text(folder, path) for path in [t for t in tests if t.endswith("js")][:20]):
        yield Check("node --test", folder, test_files=_script_tests(files, folder, "node --test"))


def _script_tests(files: Files, folder: str, script: str) -> tuple[str, ...]:
    """The test files of a script that is one runner with options, so that files may follow it."""
    if not (runner := re.fullmatch(r"(node --test|jest|vitest(?: run)?)(?: --[\w-]+=\S+| --(?:ci|run))*", script)):
        return ()
    pattern = r"\.test\.[cm]?js$" if runner[1] == "node --test" else r"\.(test|spec)\.[cm]?[jt]sx?$"
    return tuple(path for path in files.below(folder) if re.search(pattern, path))


def _package_manager(files: Files, folder: str) -> str:
    locks = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock": "bun", "bun.lockb": "bun"}
    for up in folders_above(os.path.join(folder, "_")):
        named = str(parsed(json.loads, files.text(up, "package.json")).get("packageManager")).partition("@")[0]
        if named in ("npm", *locks.values()):
            return named
        if lock := files.has(up, *locks):
            return locks[os.path.basename(lock)]
    return "npm"


def rust_checks(files: Files, folder: str) -> Iterator[Check]:
    above = folders_above(folder) if folder else []
    if (manifest := files.text(folder, "Cargo.toml")) and not any(
        "[workspace]" in files.text(up, "Cargo.toml") for up in above
    ):
        yield Check(f"cargo test --no-fail-fast{' --workspace' * ('[workspace]' in manifest)}", folder)


def go_checks(files: Files, folder: str) -> Iterator[Check]:
    if files.has(folder, "go.mod"):
        yield Check("go vet ./...", folder, "quick")
        yield Check("go test -v ./...", folder)


def jvm_checks(files: Files, folder: str) -> Iterator[Check]:
    above, gradle = folders_above(folder) if folder else [], ("settings.gradle", "settings.gradle.kts")
    if files.has(folder, "pom.xml") and not any(files.has(up, "pom.xml") for up in above):
        yield Check(f"{'./mvnw' if files.has(folder, 'mvnw') else 'mvn'} -B -fae test", folder)
    elif files.has(folder, *gradle, "build.gradle", "build.gradle.kts") and not any(
        files.has(u, *gradle) for u in above
    ):
        program = "./gradlew" if files.has(folder, "gradlew") else "gradle"
        yield Check(f"{program} --no-daemon --console=plain --continue test", folder)


def recipe_checks(files: Files, folder: str) -> Iterator[Check]:
    for program, names in (("make", MAKEFILES), ("just", JUSTFILES)):
        text = files.text(folder, *names)
        if target := next((name for name in ("test", "tests", "check") if recipe(text, name) is not None), None):
            if (lint := recipe(text, "lint")) and "--fix" not in lint:
                yield from_command(files, f"{program} lint", folder)
            yield from_command(files, f"{program} {target}", folder)
            return


DETECTORS = {"python": python_checks, "node": node_checks, "rust": rust_checks, "go": go_checks, "jvm": jvm_checks}
