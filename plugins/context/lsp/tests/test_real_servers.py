"""Each project has an old error in the file that changes, and another in its caller."""

import os
from pathlib import Path

import pytest

from duscode.testing import call
from tests.support import need

PYTHON = {
    "lib.py": "def total(price: int) -> int:\n    return price\n\n\nold: int = 'text'\n",
    "app.py": "from lib import total\n\nstale: str = 1\nprint(total(1))\n",
}
TYPESCRIPT = {
    "tsconfig.json": '{"compilerOptions": {"strict": true}}',
    "lib.ts": "export function total(price: number) {\n  return price;\n}\nconst old: number = 'text';\n",
    "app.ts": "import { total } from './lib';\n\nconst stale: string = 1;\ntotal(1);\n",
}
GO = {
    "go.mod": "module example.com/shop\n\ngo 1.20\n",
    "lib/lib.go": 'package lib\n\nfunc Total(price int) int { return price }\n\nvar old int = "text"\n',
    "app.go": 'package main\nimport "example.com/shop/lib"\nvar stale string = 1\nfunc main() { lib.Total(1) }\n',
}
C = {
    "lib.h": "int total(int price);\nextern unknown_type old;\n",
    "app.c": '#include "lib.h"\n\nint stale = missing;\nint main(void) { return total(1); }\n',
}
RUST = {
    "Cargo.toml": '[package]\nname = "shop"\nversion = "0.1.0"\nedition = "2021"\n',
    "Cargo.lock": 'version = 3\n\n[[package]]\nname = "shop"\nversion = "0.1.0"\n',
    "src/cart.rs": "pub fn total(price: i32) -> i32 { price }\nfn none() {}\nfn old() { none(1); }\n",
    "src/main.rs": "mod cart;\nfn none() {}\nfn stale() { none(1); }\nfn main() { cart::total(1); }\n",
}
JAVA = {
    "Lib.java": 'class Lib {\n  static int total(int price) { return price; }\n  int old = "text";\n}\n',
    "App.java": "class App {\n\n  String stale = 1;\n  int sum = Lib.total(1);\n}\n",
}
# The program, the project, the file to change, its parameter, a further one, and the caller.
CASES = {
    "python": (None, PYTHON, "lib.py", "price: int", "tax: int", "app.py"),
    "typescript": ("typescript-language-server", TYPESCRIPT, "lib.ts", "price: number", "tax: number", "app.ts"),
    "go": ("gopls", GO, "lib/lib.go", "price int", "tax int", "app.go"),
    "c": ("clangd", C, "lib.h", "int price", "int tax", "app.c"),
    "rust": ("rust-analyzer", RUST, "src/cart.rs", "price: i32", "tax: i32", "src/main.rs"),
    "java": ("jdtls", JAVA, "Lib.java", "int price", "int tax", "App.java"),
}
# These two are large and need a sandbox, so they are tested only on request.
LEFT_OUT = {"rust", "java"} - set(os.environ.get("DUSCODE_TEST_SERVERS", "").split(","))


@pytest.mark.parametrize("language", [name for name in CASES if name not in LEFT_OUT])
def test_a_changed_signature_reports_the_broken_caller_and_no_old_error(project, dus, language):
    program, files, path, parameter, further, caller = CASES[language]
    if language in ("rust", "java"):
        dus.env["RUSTUP_HOME"] = os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup"))
    need("bwrap")
    need(program or "git")
    project.of(files, "index", "undo", "sandbox")
    edit = project.edit(path, parameter, f"{parameter},\n\n  {further}")  # which moves the old error down
    ((title, status, detail),) = project.findings(edit)
    assert (title, status) == ("Type errors introduced: 1", "failed")
    assert detail.startswith(f"{caller}:4: ")
    assert detail in dus.model.told
    assert (project.ran.report.verdict, project.ran.report.status) == ("failed", 3)
    assert dus.git("status", "--porcelain") == f" M {path}\n"

    # In the next task that error is an old one, and mending it leaves none.
    assert project.findings(project.edit(caller, "otal(1)", "otal(1, 2)"))[0][:2] == (
        "Type errors introduced: 0",
        "passed",
    )


def test_an_error_is_told_during_the_task_and_its_repair_passes(project, dus):
    project.of(PYTHON)  # with neither the index nor snapshots
    breaking = project.edit("lib.py", "price: int", "price: int, tax: int")

    def repair(request):
        assert "Your edits introduced these errors:\napp.py:4: " in request.messages[-1].text
        return project.edit("app.py", "total(1)", "total(1, 2)")

    assert project.findings(breaking, repair, lsp={"wait": 90}) == [("Type errors introduced: 0", "passed", "")]
    assert len(dus.model.requests) == 3


@pytest.mark.parametrize(("files", "suffix"), [(PYTHON, "py"), (TYPESCRIPT, "ts")], ids=["python", "typescript"])
def test_a_file_moved_by_a_command_breaks_its_importer_but_keeps_its_old_error(project, files, suffix):
    need("typescript-language-server" if suffix == "ts" else "git")
    project.of(files, "index", "undo")
    ((title, _, detail),) = project.findings(call("bash", command=f"mv lib.{suffix} moved.{suffix}"))
    assert title == "Type errors introduced: 1"
    assert detail.startswith(f"app.{suffix}:1: ")


def test_a_running_server_sees_the_users_edits_and_answers_for_references(project, dus):
    other = "class Bill:\n    def total(self): ...\n\n\nBill().total()\n"
    project.of(PYTHON | {"extra.py": "", "use.py": "import extra\n", "other.py": other}, "index")
    assert "found by name" in dus.call("references", name="lib.total").text
    project.findings(project.edit("use.py", "extra", "extra  # for later"))
    dus.write("extra.py", "def added(): ...\n")
    assert project.findings(project.edit("use.py", "later\n", "later\nextra.added()\n"))[0][1] == "passed"
    text = dus.call("references", name="lib.total").text
    assert "found by the language server" in text
    assert "app.py:4: print(total(1))" in text
    assert "other.py:5" not in text


def test_a_package_that_the_project_uses_need_not_be_installed_but_a_made_up_one_is_an_error(project):
    project.of(PYTHON | {"requirements.txt": "Declared-Package>=2\n", "old.py": "import used_elsewhere\n"})
    imports = "import declared_package\nimport used_elsewhere.part\nimport made_up\nimport lib.missing\n"
    failed, noted = project.findings(call("write_file", path="new.py", content=imports))
    assert [line.split(": ")[0] for line in failed[2].splitlines()] == ["new.py:3", "new.py:4"]
    assert noted[1] == "noted"
    assert "declared_package, used_elsewhere" in noted[2]


def test_c_without_its_headers_is_not_checked(project):
    need("clangd")
    project.of({"app.c": "#include <nowhere.h>\nwidget_t first;\n"})
    ((title, status, detail),) = project.findings(project.edit("app.c", "first;", "first;\ngadget_t second;"))
    assert (title, status) == ("Type errors not checked", "noted")
    assert "compile_commands.json" in detail
