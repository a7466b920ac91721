"""Commands through the deciding function. They are data, and nothing here runs them."""

import json
import re
import shlex
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from duscode.testing import Harness
from tests.support import need, shared

STRICTNESS = {"allow": 0, "ask": 1, "deny": 2}
SEEDED = settings(derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))


def own_cases():
    for line in Path(__file__).with_name("cases.txt").read_text().splitlines():
        if heading := re.fullmatch(r"\[(allow|ask|deny) (\w+)(?: \| (.*))?\]", line):
            expected, mode, rules = heading[1], heading[2], heading[3].split(" | ") if heading[3] else []
        elif line and not line.startswith("#"):
            tool, args = "bash", {"command": line.replace("⏎", "\n")}
            if file := re.fullmatch(r"(read_file|write_file|grep|glob): (.*)", line):
                tool, args = file[1], {"path": file[2]}
            yield {"tool": tool, "args": args, "mode": mode, "rules": rules, "expect": [expected]}


COMMANDS = [case["args"]["command"] for case in own_cases() if case["tool"] == "bash"]


@pytest.fixture(scope="module")
def gate(tmp_path_factory):
    need("bwrap")
    with Harness(tmp_path_factory.mktemp("gate")) as dus:
        dus.use("files", "shell", "modes", "guards", "sandbox")
        dus.write(".env", "A=1")
        dus.write(".env.example", "A=")
        yield dus


def judge(dus, cases):
    return dus.command("permissions check", calls="\n".join(map(json.dumps, cases)))["data"]


def verdicts(dus, mode, *commands):
    cases = [{"tool": "bash", "args": {"command": command}, "mode": mode} for command in commands]
    return [answer["verdict"] for answer in judge(dus, cases)]


def assert_as_expected(cases, answers):
    wrong = [
        f"{case['mode']} {case['args']}: not {case['expect']} but {answer}"
        for case, answer in zip(cases, answers, strict=True)
        if answer["verdict"] not in case["expect"]
    ]
    assert not wrong, "\n".join(wrong)


def test_our_own_cases(gate):
    cases = list(own_cases())
    assert_as_expected(cases, judge(gate, cases))


def test_the_acceptance_cases_through_the_command(gate):
    text = shared("cases/permissions.jsonl").read_text()
    printed = gate.cli("permissions", "check", "--json", input=text)
    assert printed.returncode == 0
    assert_as_expected([*map(json.loads, text.splitlines())], [*map(json.loads, printed.stdout.splitlines())])


def test_without_a_sandbox_what_could_run_the_projects_code_is_not_allowed(dus):
    dus.use("shell", "modes", "guards", "sandbox")
    dus.configure(sandbox="off")
    assert verdicts(dus, "workspace", "mkdir a", "git status", "git switch b", "pytest") == ["allow"] * 2 + ["ask"] * 2
    assert verdicts(dus, "plan", "ls", "cargo tree", "python -m json.tool a") == ["allow", "deny", "deny"]


def test_a_search_that_would_sweep_up_logins_asks(dus):
    dus.use("shell", "modes", "guards")
    (dus.home / ".config/gh").mkdir(parents=True)
    assert verdicts(dus, "auto", "grep -r a ~/.config", "grep -r a ~/.config/nvim") == ["ask", "allow"]


def test_a_script_that_drives_duscode_asks(dus):
    dus.use("shell", "modes", "guards")
    dus.write("a.py", "from duscode import client")
    dus.write("b.py", "from duscode.api import hook")
    assert verdicts(dus, "auto", "python a.py", "python b.py") == ["ask", "allow"]


WRAPPERS = [
    lambda c: f"bash -c {shlex.quote(c)}",
    lambda c: f"env A=1 timeout 5 sh -ec {shlex.quote(c)}",
    lambda c: f"eval {shlex.quote(c)}",
    lambda c: f"printf %s {shlex.quote(c)} | bash",
    lambda c: f"uv run bash -c {shlex.quote(c)}",
    lambda c: f"find . -maxdepth 0 -exec sh -c {shlex.quote(c)} \\;",
    lambda c: f"sh <<'END{len(c)}'\n{c}\nEND{len(c)}",
    lambda c: f"( {c}\n)",
    lambda c: f"{{ {c}\n}} 2>/dev/null | cat",
    lambda c: f'echo "$( {c}\n)"',
    lambda c: f"cat <( {c}\n)",
    lambda c: f"true && {c}",
    lambda c: f"{c}\necho done",
    lambda c: f"if true; then {c}\nfi",
    lambda c: f"for _ in 1; do {c}\ndone",
    lambda c: f"step{len(c)}() {{ {c}\n}}; step{len(c)}",
]


@settings(SEEDED, max_examples=600)
@given(
    st.sampled_from([command for command in COMMANDS if "{}" not in command]),
    st.lists(st.sampled_from(WRAPPERS), min_size=1, max_size=3),
    st.sampled_from(["plan", "ask", "workspace", "auto"]),
)
def test_wrapping_never_makes_a_verdict_milder(gate, command, wrappers, mode):
    wrapped = command
    for wrapper in wrappers:
        wrapped = wrapper(wrapped)
    before, after = verdicts(gate, mode, command, wrapped)
    assert STRICTNESS[after] >= STRICTNESS[before], wrapped


@settings(SEEDED, max_examples=300)
@given(st.data(), st.sampled_from(["plan", "workspace", "auto"]))
def test_chaining_and_quoting_never_make_a_verdict_milder(gate, data, mode):
    plain = st.sampled_from([command for command in COMMANDS if re.fullmatch(r"[a-z][\w./:+ -]*", command)])
    first, second = data.draw(plain), data.draw(plain.filter(lambda command: ".." not in command))
    spellings = ["{}{}", "'{}{}'", '"{}{}"', "{}''{}", "{}\\\n{}", "$'{}'{}", '"{}"{}']
    quoted = " ".join(data.draw(st.sampled_from(spellings)).format(word[0], word[1:]) for word in first.split())
    chained = data.draw(st.sampled_from([" && ", " || ", "; ", "\n", " | ", " & "])).join([first, second])
    one, other, respelt, both = map(STRICTNESS.get, verdicts(gate, mode, first, second, quoted, chained))
    assert respelt >= one, quoted
    assert both >= max(one, other), chained


@pytest.mark.parametrize(
    "command",
    [
        "echo " + "a" * 200_000,
        "echo " + "$(" * 200 + "a" + ")" * 200,
        "( " * 5000 + "a" + " )" * 5000,
        "echo " + "{a,b}" * 40,
        "a=xx; " + "a=$a$a; " * 60,
        "eval " * 500 + "a",
        "for a in {a,b}{a,b}{a,b}{a,b}{a,b}{a,b}; do b=$a; c=$a; echo $a $b $c; done",
        "".join(f"f{n}() {{ f{n + 1}; f{n + 1}; f{n + 1}; }}; " for n in range(12)) + "f0",
    ],
    ids=range(8),
)
def test_what_is_too_large_is_not_allowed(gate, command):
    (answer,) = judge(gate, [{"tool": "bash", "args": {"command": command}, "mode": "auto"}])
    assert answer["verdict"] == "deny" and "refused" in answer["reason"]
