"""Random edits, commands, user edits, undos and undone restores, against a model of what the tree should be.

Dus and the user take turns in one text file, each on lines of their own; everything else belongs to one of them.
"""

import random
import subprocess

import pytest

from duscode.testing import call

NAMES = ["a", "b", "d", "d/a", "d/e", "d/e/a", "ü ß"]
COMMANDS = [
    "printf '{text}\\r\\n' > '{a}'", "printf '{text}\\0' >> '{a}'", "rm -rf '{a}'", "mkdir -p '{a}'", "mv '{a}' '{b}'",
    "chmod {mode} '{a}'", "ln -sfn 'gone-{text}' '{a}'.link", "cp -R '{a}' '{b}'", "echo {text} >> ignored.log",
]  # fmt: skip
SLOTS = 8


@pytest.mark.parametrize("seed", range(12))
def test_the_tree_is_always_what_it_should_be(dus, picture, seed):
    dice = random.Random(seed)
    dus.git("config", "core.autocrlf", "true")
    dus.git("config", "core.safecrlf", "false")
    dus.write(".gitignore", "*.log\n")
    for name in ("a", "d/a", "user/0"):
        dus.write(name, f"{name}\r\n")
    shared = dus.write("shared", "".join(f"slot{n}=start\n{n}a\n{n}b\n{n}c\n" for n in range(SLOTS)))
    dus.commit()
    dus.write("b", "staged")
    dus.git("add", "b")

    def git_state():
        refs = dus.git("for-each-ref", "--format=%(refname) %(objectname)").splitlines()
        return (dus.repo / ".git/index").read_bytes(), [ref for ref in refs if not ref.startswith("refs/duscode/")]

    def parts():
        """What is Dus's, and what is the user's or ignored."""
        whole, lines = picture(dus.repo), shared.read_text().splitlines()
        others = {path: whole.pop(path) for path in list(whole) if path.startswith("user") or path.endswith(".log")}
        return (whole | {"shared": lines[0::8]}), (others | {"shared": lines[4::8]})

    def set_slot(parity):
        slot = dice.randrange(parity, SLOTS, 2)
        return f"sed -i 's/^slot{slot}=.*/slot{slot}={dice.random()}/' shared"

    def user_edits():
        line = dice.choice([set_slot(1), f"echo {dice.random()} > user/{dice.randrange(3)}", "rm -f user/0"])
        subprocess.run(["sh", "-c", line], cwd=dus.repo, check=True)

    def step(request):
        if dice.random() < 0.4:
            user_edits()
        a, b, text = dice.choice(NAMES), dice.choice(NAMES), str(dice.random())
        if dice.random() < 0.25:
            return call("write_file", path=a, content=text)
        command = dice.choice([*COMMANDS, set_slot(0), set_slot(0)])
        return call("bash", command=command.format(a=a, b=b, text=text, mode=dice.choice([700, 755, 750])))

    as_left, done, undone = git_state(), [], []
    for _ in range(14):
        own, others = parts()
        action = dice.choice(["task", "task", "task", "user", "undo", "undo", "redo"])
        if action == "task":
            files = dus.run("Go", *[step] * dice.randint(1, 5)).report.files
            assert not any(path.startswith("user") or path.endswith(".log") for path in files)
            if parts()[0] != own:
                done, undone = [*done, own], []
        elif action == "user":
            user_edits()
        elif source := done if action == "undo" else undone:
            assert dus.command(f"{action} --yes")["data"]["conflicts"] == {}
            assert parts() == (source.pop(), others)
            (undone if action == "undo" else done).append(own)
        assert git_state() == as_left
