import json

import pytest

from duscode.testing import call
from duscode_verify.choosing import finder
from duscode_verify.detection import Files

NPM = json.dumps({"scripts": {"test": "jest", "lint": "eslint .", "build": "tsc"}})
PYTEST, VENV = "[tool.pytest.ini_options]\n", {".venv/bin/python": "", ".venv/bin/pytest": ""}
CASES = [
    ("a.py", {**VENV, "tests/test_a.py": ""}, [".venv/bin/python -m pytest -q"]),
    (
        "a.py",
        {**VENV, ".venv/bin/ruff": "", "pyproject.toml": f"\ufeff{PYTEST}[tool.ruff]\n".replace("\n", "\r\n")},
        [".venv/bin/python -m ruff check --no-fix --output-format=concise", ".venv/bin/python -m pytest -q"],
    ),
    (
        "a.py",
        {".venv/bin/python": "", "t/test_a.py": "import unittest"},
        [".venv/bin/python -m unittest discover -s t"],
    ),
    ("a.py", {**VENV, "manage.py": ""}, [".venv/bin/python manage.py test"]),
    ("a.py", {"package.json": NPM}, []),
    ("a.py", {"test_a.py": "", "Makefile": "test: build\n\t./go\n"}, ["make test"]),
    ("a.ts", {"package.json": NPM, "pyproject.toml": PYTEST}, ["npm run lint", "npm test"]),
    ("a.js", {"package.json": '{"scripts": {"test": "echo Error: no test specified && exit 1"}}'}, []),
    ("a.js", {"package.json": "{}", "a.test.js": "require('node:test')"}, ["node --test"]),
    ("a.js", {"package.json": "{broken"}, ["npm test"]),
    ("web/a.js", {"web/package.json": NPM, "pnpm-lock.yaml": ""}, ["pnpm run lint (in web)", "pnpm run test (in web)"]),
    (
        "c/src/a.rs",
        {"Cargo.toml": "[workspace]", "c/Cargo.toml": "[package]"},
        ["cargo test --no-fail-fast --workspace"],
    ),
    ("data.json", {"go.mod": ""}, ["go vet ./...", "go test -v ./..."]),
    ("m/A.java", {"pom.xml": "", "m/pom.xml": "", "mvnw": ""}, ["./mvnw -B -fae test"]),
    ("A.kt", {"build.gradle.kts": ""}, ["gradle --no-daemon --console=plain --continue test"]),
    ("a.c", {"justfile": "test *args:\n  ./t\n\nlint:\n  splint\n"}, ["just lint", "just test"]),
    ("a.c", {"Makefile": "test := 1\nall:\n\tcc a.c\n"}, []),
]


@pytest.mark.parametrize(("changed", "files", "expected"), CASES)
def test_checks_come_from_the_projects_own_files(tmp_path, changed, files, expected):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(text.encode())
    assert [check.title for check in finder(Files(tmp_path, tmp_path, {"PATH": ""}, {}))(changed)] == expected


@pytest.mark.parametrize(
    ("path", "verdict"),
    [("notes/todo.txt", "unverified"), ("words.txt", "verified"), ("tests/input.txt", "verified"), ("a.c", "verified")],
)
def test_documents_run_no_checks_unless_a_program_reads_them(dus, path, verdict):
    dus.use("files", "undo", "verify")
    dus.write("Makefile", "test:\n\ttrue\n")
    dus.write("app.py", "open('words.txt')\n")
    ran = dus.run("Write", call("write_file", path=path, content="new\n"))
    assert (ran.report.verdict, len(ran.calls)) == (verdict, 1 + (verdict == "verified"))
