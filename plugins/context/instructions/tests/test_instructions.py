import json
import re

import pytest

from duscode.api import Service, hook
from duscode.contracts import Guards
from duscode.testing import call
from tests.support import Permissive


class WithSecrets(Permissive):
    @hook
    def services(self):
        return Service(Guards, lambda session: self)

    def is_secret(self, path):
        return path.name in (".env", "id_rsa")


@pytest.fixture
def dus(dus):
    dus.use("instructions", "files")
    dus.add(WithSecrets())
    return dus


def marks(text):
    return re.findall(r"<<(.*?)>>", text)


def states(dus, line="instructions"):
    return {row["path"]: row["state"] for row in dus.command(line)["data"]}


def test_every_kind_is_loaded_lowest_precedence_first_and_from_the_root_down(dus):
    kinds = [
        ".clinerules/01.md", ".clinerules/02.md", ".windsurfrules", ".windsurf/rules/a.md",
        ".github/copilot-instructions.md", "GEMINI.md", "CLAUDE.md", ".claude/CLAUDE.md", ".claude/rules/x/y.md",
        "CLAUDE.local.md", "AGENTS.md", "DUSCODE.md", "a/.clinerules", "a/b/GEMINI.md", "a/b/AGENTS.md",
    ]  # fmt: skip
    for name in [*kinds, "a/.github/copilot-instructions.md", "sibling/AGENTS.md", "../AGENTS.md"]:
        dus.write(name, f"<<{name}>>")
    dus.write("../home/.duscode/DUSCODE.md", "<<own>>")
    dus.session = dus.open(dus.repo / "a/b")
    dus.run("Hi")
    assert marks(dus.model.told) == ["own", *kinds]


def test_the_users_files_for_other_tools_count_only_without_their_own(dus):
    for name in (".claude/CLAUDE.md", ".codex/AGENTS.md", ".duscode/DUSCODE.md"):
        dus.write(f"../home/{name}", f"<<{name}>>")
        assert marks(dus.command("instructions --full")["data"]["text"]) == [name]


def test_an_override_replaces_agents_md_unless_it_is_empty(dus):
    dus.write("AGENTS.md", "plain")
    dus.write("AGENTS.override.md", "\ufeff" + " \r\n" * 9)
    assert states(dus) == {"AGENTS.md": "loaded"}
    dus.write("AGENTS.override.md", "override")
    assert states(dus) == {"AGENTS.override.md": "loaded"}


def test_identical_texts_count_once_through_copies_links_and_imports(dus):
    dus.write("AGENTS.md", "<<rule>>\nline\n")
    dus.write(".windsurfrules", "\ufeff<<rule>>\r\nline")
    dus.write("CLAUDE.md", "@AGENTS.md\n@.claude/rules/r.md")
    dus.write(".claude/rules/r.md", "---\ndescription: x\n---\n<<rule>>\nline")
    dus.write("sub/AGENTS.md", "<<rule>>\nline\n")
    dus.write("sub/x")
    (dus.repo / "GEMINI.md").symlink_to("AGENTS.md")
    dus.run("Hi", call("read_file", path="sub/x"))
    assert marks(dus.model.told) == ["rule"]


def test_imports_start_from_their_file_nest_four_deep_and_skip_code(dus):
    dus.write(
        "CLAUDE.md", "See @docs/1.md. Ask me@docs/no.md or @alice; `@docs/no.md`\n```\n@docs/no.md\n```\n@gone.md"
    )
    dus.write("docs/no.md", "<<no>>")
    for n in range(1, 6):
        dus.write(f"docs/{n}.md", f"<<{n}>> @{n + 1}.md @../CLAUDE.md")
    ran = dus.run("Hi")
    assert marks(dus.model.told) == ["4", "3", "2", "1"]
    assert "docs/5.md is left out (imports nest at most 4 deep)" in ran.notices[0]
    assert "gone.md is left out (it does not exist)" in ran.notices[0]


def test_no_import_or_link_brings_a_secret_or_an_outside_file_unasked(dus):
    dus.attended = False
    dus.write(".env", "<<secret>>")
    dus.write(".git/description", "<<git>>")
    outside = dus.write("../home/notes.md", "<<outside>>")
    dus.write("../home/rules/r.md", "<<linked folder>>")
    dus.write("CLAUDE.md", f"<<fine>> @.env @~/notes.md @../home/notes.md @{outside} @.git/description @harmless.md")
    (dus.repo / "harmless.md").symlink_to(".env")
    (dus.repo / "AGENTS.md").symlink_to(outside)
    (dus.repo / "DUSCODE.md").symlink_to(".env")
    (dus.repo / ".clinerules").symlink_to(dus.home / "rules")
    ran = dus.run("Hi")
    assert marks(dus.model.told) == ["fine"]
    assert "may hold secrets" in ran.notices[0] and "outside the project" in ran.notices[0]


def test_an_outside_file_is_asked_about_once(dus):
    outside = dus.write("../home/notes.md", "<<outside>>")
    dus.write("CLAUDE.md", "@~/notes.md")
    dus.answers.append("allow")
    assert len(dus.run("Hi").of("question.asked")) == 1
    assert json.loads((dus.home / ".duscode/config.json").read_text())["instructions"] == {
        "allow": [str(outside.resolve())]
    }
    dus.session = dus.open()
    assert not dus.run("Hi").of("question.asked")
    assert marks(dus.model.told) == ["outside"]


def test_subfolders_and_scoped_rules_arrive_once_on_first_touch_and_leave_the_prompt_alone(dus):
    dus.write("api/AGENTS.md", "<<api>>")
    dus.write("node_modules/x/AGENTS.md", "<<a dependency's>>")
    dus.write(".claude/rules/ts.md", '---\npaths:\n  - "api/**/*.{ts,tsx}"\n---\n<<claude>>')
    dus.write(".github/instructions/py.instructions.md", "---\napplyTo: '**/*.py,**/*.pyi'\n---\n<<copilot>>")
    dus.write(".windsurf/rules/w.md", "---\ntrigger: glob\nglobs: *.css\n---\n<<windsurf>>")
    dus.write(".clinerules/c.md", "---\npaths: [docs/**]\n---\n<<cline>>")
    for path, expected in [
        ("node_modules/x/i.js", []), ("api/v1/a.go", ["api"]), ("api/v1/b.tsx", ["claude"]), ("api/c.ts", []),
        ("x/y.pyi", ["copilot"]), ("x/s.css", ["windsurf"]), ("docs/d", ["cline"]),
    ]:  # fmt: skip
        before = marks(dus.model.told) if dus.model.requests else []
        dus.run("Go", call("write_file", path=path, content="x"))
        assert marks(dus.model.told) == before + expected
        dus.reopen()
    assert len({request.system for request in dus.model.requests}) == 1


def test_edits_reach_the_model_at_the_next_task(dus):
    file = dus.write("AGENTS.md", "<<old>>")
    dus.run("One")
    dus.run("Two")
    dus.write("AGENTS.md", "<<new>>")
    dus.run("Three")
    assert marks(dus.model.told) == ["old", "new"] and "replaced by what follows: AGENTS.md" in dus.model.told
    file.unlink()
    dus.run("Four")
    assert "no longer apply: AGENTS.md" in dus.model.told


def test_past_the_limit_the_lowest_precedence_goes_first_and_both_are_told(dus):
    for name in ("GEMINI.md", "AGENTS.md", "DUSCODE.md"):
        dus.write(name, f"<<{name} starts>>\n" + f"é {name}\n" * 1600 + f"<<{name} ends>>")
    ran = dus.run("Hi")
    assert marks(dus.model.told) == ["AGENTS.md starts", "DUSCODE.md starts", "DUSCODE.md ends"]
    assert sum(row["bytes"] for row in dus.command("instructions")["data"]) in range(32_000, 32_769)
    assert "GEMINI.md is left out" in ran.notices[0] and "AGENTS.md is cut" in ran.notices[0]
    assert "want of room: GEMINI.md" in dus.model.told


@pytest.mark.parametrize(("encoding", "cause"), [("utf-16", "UTF-16"), ("cp1252", "not UTF-8")])
def test_another_encoding_is_named(dus, encoding, cause):
    dus.write("AGENTS.md", "Évitez les café".encode(encoding))
    assert cause in dus.run("Hi").notices[0]


def test_init_asks_for_a_draft_that_repeats_nothing(dus):
    dus.write("AGENTS.md", "rules")
    request = dus.command("init mention Docker")["send"]
    assert request.startswith("Write DUSCODE.md") and "AGENTS.md" in request and request.endswith("mention Docker")
