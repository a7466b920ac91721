import pytest

from duscode.testing import call
from tests.support import Permissive


@pytest.fixture
def dus(dus):
    dus.use("cursor", "instructions", "files")
    dus.add(Permissive())
    return dus


def test_rules_that_always_apply_are_read_and_the_others_listed(dus):
    dus.write(".cursorrules", "LEGACY")
    dus.write(".cursor/rules/deep/a.mdc", "---\ndescription:\nglobs:\nalwaysApply: true\n---\nALWAYS")
    dus.write(".cursor/rules/b.mdc", "---\ndescription: Handlers: the café way\nalwaysApply: false\n---\nHIDDEN")
    dus.write(".cursor/rules/c.mdc", "---\ndescription: never closed\nalwaysApply: true\nHIDDEN")
    dus.write("GEMINI.md", "GEMINI")
    dus.run("Hi")
    told = dus.model.told
    assert told.index("LEGACY") < told.index(".cursor/rules/deep/a.mdc:\nALWAYS") < told.index("GEMINI")
    assert "- .cursor/rules/b.mdc: Handlers: the café way" in told
    assert "- .cursor/rules/c.mdc: its header cannot be read" in told
    assert "HIDDEN" not in told


@pytest.mark.parametrize(
    "globs",
    [
        "**/*.ts",
        "*.js, *.ts",
        "*.js,*.ts",
        '["*.js", "src/**"]',
        "\n  - '*.js'\n  - src/*.ts",
        '"*.{js,ts}"',
        "./src/*",
    ],
)
@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
def test_globs_in_any_spelling_attach_a_rule_when_a_file_matches(dus, globs, saved):
    dus.write(".cursor/rules/r.mdc", saved(f"---\ndescription: a: b\nglobs: {globs}\nalwaysApply: false\n---\nBODY"))
    dus.run("Go", call("write_file", path="other.py", content=""))
    assert "- .cursor/rules/r.mdc: a: b; for " in dus.model.told and "BODY" not in dus.model.told
    dus.run("Go", call("write_file", path="src/a.ts", content=""))
    assert dus.model.told.count("BODY") == 1
