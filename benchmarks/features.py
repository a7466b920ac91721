"""Times each feature through each interface, on a small input and a large one, and prints a Markdown table.

Usage: python benchmarks/features.py --small REPOSITORY… --large REPOSITORY… [--only PATTERN] [--through NAME…]

The repositories are copied. A figure is the least of the rounds, in milliseconds, from Enter until the result shows.
A row for a tool is a whole task around its call. The model is a script on loopback that answers at once.
"""

import argparse
import re
import sys
import tempfile
import time
from collections import defaultdict
from itertools import count
from pathlib import Path
from typing import NamedTuple

import scene
from drivers import DRIVERS, LAST_WORD, Cli

from duscode.testing import Harness, call

SIZES = {"small": 1, "large": 100}
OPENING = "Open a session"
SECTION = "## Part\n\nSome **prose** and `code`.\n\n- One\n- Two\n\n```python\nprint(1)\n```\n\n|A|B|\n|-|-|\n|1|2|\n\n"
MCP_SERVER = Path(__file__).resolve().parent.parent / "plugins/tools/mcp/tests/sdk_server.py"
numbers = count(1)


class Command(NamedTuple):
    line: str
    in_session: bool = False
    title: str = ""


class Task(NamedTuple):
    title: str
    steps: tuple = ()
    text: str = "Go on with the work"


def tool(tool_name, **args):
    return Task(f"`{tool_name}`", (call(tool_name, **args),))


def features(size):
    """In this order each finds what it needs, and a round ends with the files as it found them."""
    n = next(numbers)
    edit = call("edit_file", path="work/new.py", old_text="STATE = 0", new_text=f"STATE = {n}", reason="Work")
    many = call("bash", command=f"sh -c 'sed -i s/return/yield/ work/m*.py' # {n}", reason="Work")
    return [
        Task("A turn"),
        Task("A long reply", (SECTION * 5 * size + LAST_WORD,)),
        Task("A turn with an `@` file", text="Explain @work/m1.py"),
        tool("read_file", path="work/m1.py"),
        tool("glob", pattern="**/test_*.py"),
        tool("grep", pattern=r"def \w+_cache\("),
        tool("find_symbol", name="parse"),
        tool("references", name="parse"),
        tool("impact", path="work/m1.py"),
        tool("related_files", path="work/m1.py"),
        tool("web_search", query="parse"),
        tool("load_skill", name="s1"),
        tool("recall_session", query=scene.WORDS[1]),
        tool("plan", steps=[{"text": scene.prose(6), "status": "done"} for _ in range(5)]),
        tool("team")._replace(title="`team`, the tool"),
        tool("workers", tasks=[{"task": "Look around"}] * 2, reason="Work")._replace(title="Two workers"),
        tool("bash", command=f"sh work/idle.sh {n}", reason="Work")._replace(title="`bash`, with its snapshot"),
        Task("A background job", (call("bash", command="echo 1", background=True), call("job"))),
        Task("`bash`, much output", (call("bash", command=f"seq {2000 * size}"),)),
        Task("`edit_file`, verified", (call("read_file", path="work/new.py"), edit)),
        Command("why work/new.py:1", title="`why`"),
        Command("undo --yes", title="`undo`, one file"),
        Task("A failing check, run on the old files", (call("write_file", path="work/broken.py", content="x = 1\n"),)),
        Command("undo --yes", title="-"),
        Task("`bash`, changing many files", (many,)),
        Command("diff", True),
        Command("verify"),
        Command("undo list"),
        Command("undo --yes", title="`undo`, many files"),
        *(Command(line, True) for line in ("receipt", "context", "messages", "audit", "queue", "workers")),
        Command("export --format markdown --output -", True, "`export`"),
        Command("ask What was done", True, "`ask`"),
        *map(Command, ("sessions", "sessions search the", "home", "team", "worktrees", "journal", "cost", "memory")),
        Command("sessions --json"),
        Command("map The parser drops cached keys", title="`map`"),
        *map(Command, ("index", "instructions", "skills", "checks", "permissions", "schedule", "mcp", "models")),
        Command("permissions explain git push", title="`permissions explain`"),
        *map(Command, ("providers", "plugins", "config", "doctor")),
        Command(f"config set maxTurns {200 + n}", title="`config set`"),
        Command(f"memory add Rule {n}", title="`memory add`"),
        Command(f"schedule add --name s{n} --every 900h Tidy up", title="`schedule add`"),
        Command("config set mode workspace", title="-"),
        Task("`bash`, in the sandbox", (call("bash", command=f"sh work/idle.sh {n}", reason="Work"),)),
        Command("config set mode auto", title="-"),
    ]


#: These are slow, or change the conversation, so they run once, at the end.
LAST = [
    Command("config set lsp true", title="-"),
    Task("An edit, with the language server's start", (call("write_file", path="work/typed.py", content="x = 1\n"),)),
    Command("config set lsp false", title="-"),
    Command("undo --yes", title="-"),
    Command("attempts --count 2 Look around", True, "`attempts`, in two worktrees"),
    Command(f"mcp add bench {sys.executable} {MCP_SERVER}", title="`mcp add`"),
    Task("An MCP call, with the server's start", (call("use_tool", name="mcp__bench__pid", args={}),)),
    Command("mcp remove bench", title="`mcp remove`"),
    Command("export --output ../export.json --force", True, "-"),
    Command("rewind last --yes --keep-files", True, "`rewind`"),
    Command("unrewind", True),
    Command("compact", True),
    Command("branch", True),
    Command("import ../export.json", title="`import`"),
]


def title_of(feature):
    return feature.title or f"`{feature.line}`"


def perform(dus, driver, feature):
    if isinstance(feature, Command):
        driver.command(feature.line, feature.in_session)
    else:
        dus.server.script(*feature.steps)
        driver.task(feature.text)
    assert not dus.server.steps, f"{feature.title} did not run"


def check_results(dus, session):
    """A tool that failed would look quick."""
    for line in (dus.home / f".local/share/duscode/sessions/{session}.jsonl").read_text().splitlines():
        assert not re.search(r'"kind":"result".*"status":"(?!ok)', line), line[:600]


def measure(dus, size, interface, options, note):
    def timed(title, work, *args):
        dus.server.requests.clear()
        started = time.perf_counter()
        work(*args)
        note(title, 1000 * (time.perf_counter() - started))

    session = scene.long_session(dus, size)
    with DRIVERS[interface](dus) as driver:
        timed(OPENING, driver.open, session)
        for feature in [*(one for _ in range(options.rounds) for one in features(size)), *LAST]:
            possible = isinstance(driver, Cli) or "--json" not in title_of(feature)
            if possible and (re.search(options.only, title_of(feature)) or title_of(feature) == "-"):
                timed(title_of(feature), perform, dus, driver, feature)
    check_results(dus, session)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in SIZES:
        parser.add_argument(f"--{name}", nargs="+", metavar="REPOSITORY")
    parser.add_argument("--through", nargs="+", choices=DRIVERS, default=[*DRIVERS])
    parser.add_argument("--only", default="", metavar="PATTERN", help="only the rows that match")
    parser.add_argument("--rounds", type=int, default=2)
    options = parser.parse_args()
    times, failures = defaultdict(lambda: defaultdict(list)), []
    sizes = [name for name in SIZES if getattr(options, name)]
    for name in sizes:
        with tempfile.TemporaryDirectory() as root, Harness(Path(root).resolve()) as dus:
            scene.build(dus, getattr(options, name), SIZES[name])
            dus.server.otherwise = LAST_WORD
            print(f"{name}: {len(dus.git('ls-files').splitlines()):,} files", file=sys.stderr)
            for interface in options.through:

                def note(title, milliseconds, key=(interface, name)):
                    times[title][key].append(milliseconds)
                    print(f"{key[0]}, {key[1]}: {title}: {milliseconds:.0f} ms", file=sys.stderr)

                try:
                    measure(dus, SIZES[name], interface, options, note)
                except Exception as error:  # the other columns are still worth having
                    failures.append(f"{interface}, {name}: {error!r}")
                    dus.server.steps.clear()
                    dus.git("checkout", "--quiet", ".")
    times.pop("-", None)
    print(f"| | {' | '.join(options.through)} |\n|---|{'---:|' * len(options.through)}")
    for title, row in times.items():
        least = [[min(row[one, name]) for name in sizes if row[one, name]] for one in options.through]
        cells = (" / ".join(f"{figure:,.0f}" for figure in figures) for figures in least)
        print(f"| {title} | {' | '.join(cells)} |")
    sys.exit("\n".join(failures) or 0)


if __name__ == "__main__":
    main()
