"""A project that has been worked in for a while: repositories, and `size` times a new user's records of each kind."""

import json
import random
import shutil
import subprocess
import time
from pathlib import Path

from duscode.api import Header, Reply, Result, ToolCall, Usage, User
from duscode.events import TaskEnded
from duscode.messages import Fact
from duscode.testing import call

MODEL = "custom/scripted"
SESSIONS, TASKS, STEPS_A_TASK, PAST_TASKS = 100, 2, 10, 100  # each times the size
_DICE = random.Random(0)
WORDS = ["".join(_DICE.choices("abcdefghijklmnop", k=_DICE.randint(3, 9))) for _ in range(20_000)] + ["the"] * 900


def prose(count):
    return " ".join(_DICE.choices(WORDS, k=count))


def write_session(dus, tasks, steps):
    entries = []
    for _ in range(tasks):
        entries.append(User(text=prose(30)))
        for _ in range(steps):
            calls = [ToolCall(id=f"c{len(entries)}", name="bash", args={"command": prose(6)})]
            entries.append(Reply(text=prose(25), calls=calls, usage=Usage(input=1000, output=50), model=MODEL))
            entries.append(Result(text=prose(60), call=calls[0].id, name="bash"))
        entries += [Reply(text=prose(40)), Fact(name="event", data=TaskEnded(outcome="done").model_dump())]
    for number, entry in enumerate(entries):
        entry.id, entry.parent = number + 1, number
    header = Header(folder=str(dus.repo))
    lines = "".join(f"{record.model_dump_json()}\n" for record in (header, *entries))
    dus.write(f"../home/.local/share/duscode/sessions/{header.id}.jsonl", lines)
    return header.id


def long_session(dus, size):
    return write_session(dus, TASKS * size, STEPS_A_TASK)


def build(dus, repositories, size):
    """Several repositories lie side by side, as in a monorepo."""
    dus.use("*")
    dus.env["TERM"] = "xterm-256color"
    dus.configure(model=MODEL, mode="auto", retries=0, checks=["test ! -e work/broken.py"], checkRounds=0)
    dus.configure(lsp=False)  # but for one row, since its time is mostly the language server's own
    dus.configure(prices={MODEL: {"input": 1, "output": 2}}, models={MODEL: {"contextWindow": 4_000_000}})
    dus.server.pages["/v1/models"] = {"data": [{"id": "scripted"}, *({"id": f"m{n}"} for n in range(5 * size))]}
    dus.configure(search={"service": "searxng", "url": dus.server.url})
    found = [{"title": prose(6), "url": dus.server.url, "content": prose(40)} for _ in range(size)]
    dus.server.pages["/search?q=parse&format=json"] = {"results": found}
    for source in map(Path, repositories):
        leave_out = shutil.ignore_patterns(".git", ".duscode", "__pycache__")
        shutil.copytree(source, dus.repo / source.name, symlinks=True, ignore=leave_out)
    for number in range(2 * size):
        dus.write(f"work/m{number}.py", "".join(f"def work_{number}_{n}():\n    return {n}\n\n\n" for n in range(30)))
        skill = f"---\nname: s{number}\ndescription: {prose(12)}\n---\n{prose(200)}\n"
        dus.write(f".agents/skills/s{number}/SKILL.md", skill)
    dus.write("work/idle.sh", "echo 1\n")  # what a script does is not known beforehand
    dus.write("AGENTS.md", "".join(f"- {prose(12)}\n" for _ in range(3 * size)))
    dus.git("config", "gc.auto", "0")
    dus.commit()
    _branch_out(dus, 2 * size)
    dus.server.script(call("write_file", path="work/new.py", content="STATE = 0\n", reason="Work"))
    for words in (["index"], ["run", "Begin"], ["memory", "add", "Use tabs"]):
        assert not (ran := dus.cli(*words)).returncode, ran.stderr
    dus.commit()
    _age(dus, size)
    for _ in range(SESSIONS * size):
        write_session(dus, 1, 2)


def _branch_out(dus, count):
    commits = []
    for n in range(count):
        subject, text = prose(5), prose(30)
        head = f"commit refs/heads/b{n}\ncommitter A <a@example.invalid> {int(time.time())} +0000\n"
        change = f"M 100644 inline work/m{n}.py\ndata {len(text)}\n{text}\n"
        commits.append(f"{head}data {len(subject)}\n{subject}\nfrom refs/heads/main\n{change}")
    subprocess.run(["git", "fast-import", "--quiet"], input="\n".join(commits), text=True, cwd=dus.repo, check=True)


def _age(dus, size):
    """Repeats what the one real task wrote."""
    data, journal = dus.home / ".local/share/duscode", dus.repo / ".duscode/journal"
    for file in [*data.glob("costs/**/*.jsonl"), journal / "changes.jsonl"]:
        file.write_text(file.read_text() * PAST_TASKS * size * (5 if file.parent.name == "costs" else 1))
    for file in journal.glob("*.md"):
        file.write_text(file.read_text() * 2 * size)
    stored = json.loads((data / "memories.json").read_text())
    stored["memories"] = [stored["memories"][0] | {"id": f"{n:06x}", "text": prose(10)} for n in range(size // 2)]
    (data / "memories.json").write_text(json.dumps(stored))
