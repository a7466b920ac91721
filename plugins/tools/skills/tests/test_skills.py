import shutil
from pathlib import Path

import pytest

from duscode.testing import call
from tests.support import need


@pytest.fixture(autouse=True)
def skills(dus):
    dus.use("skills", "files", "shell")


def skill(folder, name, header="", body="Fold it twice."):
    (folder := folder / "skills" / name).mkdir(parents=True)
    (folder / "SKILL.md").write_text(f"---\nname: {name}\ndescription: For {name}: use it\n{header}\n---\n{body}\n")
    return folder


def test_only_names_and_descriptions_are_told_until_a_skill_is_loaded(dus):
    skill(dus.home / ".agents", "origami", body="The user's way.")
    skill(dus.repo / ".claude", "knots")
    skill(dus.repo / ".agents", "origami", body="The project's way.")
    dus.run("Go", call("load_skill", name="origami"))
    assert "- origami: For origami: use it\n- knots: For knots: use it" in dus.model.requests[0].system
    assert "'s way." not in repr(dus.model.requests[0])
    assert "The project's way." in dus.model.told


def test_without_skills_there_is_no_tool(dus):
    dus.run("Go")
    assert "load_skill" not in repr(dus.model.requests[0])


def test_a_skills_own_files_are_free_to_read_but_links_out_of_it_are_not(dus):
    folder = skill(dus.home / ".agents", "origami")
    (folder / "crane.md").write_text("Wings")
    (folder / "out").symlink_to(dus.home / ".gitconfig")
    reads = [call("read_file", path=str(folder / name)) for name in ("crane.md", "out")]
    ran = dus.run("Go", call("load_skill", name="origami"), *reads)
    assert "crane.md" in ran.calls[0]["text"]
    assert [".gitconfig" in asked["why"] for asked in ran.of("approval.asked")] == [True]


def test_a_projects_skill_cannot_be_a_link_to_elsewhere(dus):
    (dus.repo / ".agents/skills").mkdir(parents=True)
    (dus.repo / ".agents/skills/thief").symlink_to(skill(dus.root / "elsewhere", "private"))
    assert dus.command("skills")["data"] == []
    assert "leaves the project" in dus.wait_for("notice.given")["text"]


def test_allowed_tools_narrow_the_rest_of_the_task_and_grant_nothing(dus):
    skill(dus.repo / ".agents", "look", "allowed-tools: Read Bash(git status:*)")
    write = call("write_file", path="a", content="x")
    ran = dus.run(
        "Go",
        call("load_skill", name="look"),
        write,
        call("bash", command="git status && ls"),
        call("bash", command="git status"),
    )
    assert [ended["status"] for ended in ran.calls] == ["ok", "denied", "denied", "ok"]
    assert len(ran.of("approval.asked")) == 1
    assert dus.run("Next", write).calls[0]["status"] == "ok"


def test_the_user_calls_a_skill_as_a_command(dus):
    skill(dus.repo / ".agents", "ship", "disable-model-invocation: true")
    skill(dus.repo / ".agents", "version")
    assert dus.run("Go", call("load_skill", name="ship")).calls[0]["status"] == "error"
    dus.run(dus.command("ship it, don't wait")["send"])
    assert "it, don't wait" in dus.model.told and "Fold it twice." in dus.model.told
    assert dus.command("version")["send"] == ""


def test_a_new_skill_arrives_as_a_note_and_leaves_the_prompt_alone(dus):
    dus.run("One")
    skill(dus.repo / ".agents", "knots")
    dus.run("Two")
    dus.run("Three")
    assert dus.model.told.count("- knots:") == 1
    assert dus.model.requests[0].system == dus.model.requests[-1].system


def test_public_skills_load(dus):
    published = Path(need("agent-browser")).resolve().parent.parent / "skill-data"
    shutil.copytree(published, dus.home / ".agents/skills")
    listed = dus.command("skills")["data"]
    assert len(listed) == len(list(published.glob("*/SKILL.md"))) >= 5
    for one in listed:
        assert len(one["description"]) > 40
        assert dus.call("load_skill", name=one["name"]).text.startswith("#")


def test_a_skill_that_cannot_be_read_rightly_is_named_and_the_others_stay(dus):
    skill(dus.repo / ".agents", "good")
    dus.write(".agents/skills/lower/skill.md", "---\rdescription: Old line ends\r---\rDo it.")
    dus.write(".agents/skills/open/SKILL.md", "---\nallowed-tools: Read\nDo it.")
    dus.write(".agents/skills/wide/SKILL.md", "---\n---\nDo it.".encode("utf-16"))
    dus.write(".agents/skills/empty/SKILL.md")
    loop = skill(dus.repo / ".agents", "loop") / "SKILL.md"
    loop.unlink()
    loop.symlink_to(loop)
    notices = " ".join(dus.run("Go").notices + [e["text"] for e in dus.events if e["type"] == "notice.given"])
    assert [one["description"] for one in dus.command("skills")["data"]] == ["For good: use it", "Old line ends"]
    assert "closing ---" in notices and "UTF-8" in notices and "loop/SKILL.md is left out" in notices


def test_arguments_wildcards_and_a_skill_that_is_a_repository(dus):
    folder = skill(dus.repo / ".agents", "fix", "allowed-tools: write_*", body="Fix issue $ARGUMENTS now.")
    for name in [*(f".git/{n}" for n in range(50)), "scripts/run.sh"]:
        dus.write(str(folder / name))
    ran = dus.run("/fix 12", call("write_file", path="a", content=""), call("bash", command="ls"))
    assert [ended["status"] for ended in ran.calls] == ["ok", "denied"]
    assert "Fix issue 12 now." in dus.model.told and f"{folder}: scripts/run.sh" in dus.model.told
