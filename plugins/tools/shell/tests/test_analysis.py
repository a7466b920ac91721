"""The analysis of commands. Only the harmless `mark` scripts are ever run, to compare it with bash."""

import random
import re
import shutil
import subprocess
from contextlib import suppress

import pytest

from duscode.api import Act, Reach, Read, Run, ToolError, Unknown, Write, hook
from duscode.contracts import Commands
from duscode.effects import only_reads
from duscode.programs import Deed, Program
from duscode_shell.analysis import Analyser
from duscode_shell.analysis.syntax import new_parser, parse
from duscode_shell.analysis.vocabulary import checked
from duscode_shell.table import PROGRAMS

SYNTAX = [
    *["mark "] * 6, *[" "] * 4, *["\n"] * 3, "a", "x", "x=", "'", '"', "`", "$(", "(", ")", "${x:-", "${x}", "$x", "}",
    "{ ", "{", ",", ";", "|", "&&", "||", "&", "#", "\\", "\\\n", "$", "$'", "<<E", "<<'E'", "<<-E", "\nE\n", "\t",
    "<<<", "<(", "$((", "))", "[[ ", " ]]", "[ ", " ]", "if ", "then ", "fi", "for x in ", "do ", "done", "case ",
    " in ", ";;", "esac", "eval ", "echo ", "! ", "time ", "2>&1", ">o", "export ", "=", "*", "~", "é",
]  # fmt: skip
SHAPES = [
    "echo {0}", "{0}; {1}", "{0} | {1}", "{0}\n{1}", 'echo "$({0})"', "echo `{0}`", "echo ${{x:-$({0})}}", "( {0} )",
    "echo <<E\n$({0})\nE\n{1}", "echo <<'E' && {0}\n'\nE\n{1}", "echo '{0}'; {1}", 'echo "a" # b\n{0}', "x=$({0}) {1}",
    "if {0}; then {1}; fi", "case a in a) {0};; esac", "for x in a; do {0}; done", "eval '{0}'", "[[ $({0}) ]]",
]  # fmt: skip


@pytest.fixture(scope="module")
def analyser():
    return Analyser()


@pytest.fixture
def effects(analyser, tmp_path):
    return lambda command: analyser.effects(command, tmp_path, tmp_path, {"HOME": "/home/someone"})


def is_hidden(found):
    return any(isinstance(effect, Unknown) and effect.hides == "command" for effect in found)


def scripts(seed, count):
    """Well-formed scripts with a few pieces of syntax thrown in anywhere."""
    chance = random.Random(seed)

    def shape(depth):
        return chance.choice(SHAPES).format(shape(depth - 1), shape(depth - 1)) if depth else "mark "

    for _ in range(count):
        text = shape(chance.randint(0, 2))
        for _ in range(chance.randint(0, 4)):
            cut = chance.choice([0, *(found.end() for found in re.finditer(r"\w+|\W", text))])
            text = text[:cut] + chance.choice(SYNTAX) + text[cut:]
        numbers = iter(range(1000))
        yield re.sub("mark ", lambda _, numbers=numbers: f"mark {next(numbers)} ", text)


def test_each_part_has_its_effects(effects, tmp_path):
    found = effects("cd web && A=1 sed -i s/a/b/ x.ts > ../log; curl -s example.com:81 | jq . ; git push")
    assert [e.argv[0] for e in found if isinstance(e, Run)] == ["cd", "sed", "curl", "jq", "git"]
    assert Write(tmp_path / "web/x.ts") in found and Write(tmp_path / "log") in found
    assert Reach("example.com", 81) in found and Act(Deed.PUSH, "git push") in found
    sed, jq = (next(e for e in found if isinstance(e, Run) and e.argv[0] == name) for name in ("sed", "jq"))
    assert (sed.folder, sed.variables) == (tmp_path / "web", {"A": "1"})
    assert jq.input.argv[0] == "curl"
    assert [e.by and e.by.argv[0] for e in found if isinstance(e, Write)] == [None, "sed"]


def test_a_run_carries_its_literal_input(effects):
    assert effects("psql <<'E'\nselect 1;\nE")[0].input == "select 1;\n"


def test_links_and_wildcards_are_resolved(effects, tmp_path):
    (tmp_path / "real.txt").touch()
    (tmp_path / "link").symlink_to("real.txt")
    assert Read(tmp_path / "real.txt") in effects("cat link")
    assert Write(tmp_path / "link", deletes=True) in effects("rm link")
    assert Write(tmp_path / "real.txt", deletes=True) in effects("rm *.txt")
    assert Write(tmp_path / "real.txt", deletes=True) not in effects("rm '*.txt'")


@pytest.mark.parametrize(
    ("command", "reads"),
    [("git log | head", True), ("sleep 1; echo a", True), ("cat $(ls)", True), ("ls > a", False), ("make", False)],
)
def test_it_says_whether_a_command_only_reads(effects, command, reads):
    assert only_reads(effects(command)) == reads


@pytest.mark.parametrize(
    ("name", "text", "command"),
    [
        ("ship.sh", "set -e\nmake\ngit push\n", "bash ship.sh"),
        ("ship", "#!/bin/sh\n./ship\ngit push\n", "./ship"),
        ("package.json", '{"scripts": {"ship": "npm run go", "go": "tsc && git push"}}', "npm run ship"),
        ("package.json", '{"scripts": {"ship": "tsc", "postship": "git push"}}', "yarn ship"),
        ("Makefile", "ship: all\n\t@$(MAKE) all\n\tgit push $(REMOTE)\n", "make ship"),
    ],
)
def test_grave_lines_of_scripts_are_found(effects, tmp_path, name, text, command):
    (tmp_path / name).write_text(text)
    assert [e for e in effects(command) if isinstance(e, Act) and "push" in e.subject]
    (tmp_path / name).write_text(text.replace("git push", "git status"))
    assert not [e for e in effects(command) if isinstance(e, Act | Unknown)]


def test_git_aliases_are_followed(effects, tmp_path):
    (tmp_path / ".git").mkdir()
    (tmp_path / ".git/config").write_text("[alias]\n\tpf = push --force\n\tloop = loop\n")
    assert Deed.FORCE_PUSH in [e.name for e in effects("git pf origin") if isinstance(e, Act)]
    assert not only_reads(effects("git loop"))


def test_a_plugin_extends_the_table(dus):
    class Ours:
        @hook
        def programs(self):
            return [Program("acme show", "reads", "read*"), Program("acme go", flags={"deploy": "--live"})]

    dus.use("shell")
    dus.add(Ours())
    commands = dus.session.service(Commands)
    assert only_reads(commands.effects("acme show a", dus.repo))
    assert Act(Deed.DEPLOY, "acme go --live") in commands.effects("nice acme go --live", dus.repo)


def test_the_table_uses_only_words_that_mean_something():
    for row in PROGRAMS:
        assert checked(row) is row


def test_a_misspelt_word_in_a_plugins_row_is_named():
    with pytest.raises(ValueError, match=r"acme.*'deplyo'.*'deploy'"):
        Analyser([Program("acme", "deplyo")])


def test_fuzzing_never_crashes_and_never_understands_a_parse_error(effects):
    chance, parser = random.Random(3), new_parser()
    names = sorted({word for row in PROGRAMS for word in re.split("[| ]", row.command)})
    options = sorted(
        {o for row in PROGRAMS for listed in (*row.values.values(), *row.flags.values()) for o in listed.split()}
    )
    odd = ["", "''", "-", "--", "\0", "\ud800", "\ufdd0", "\r", "²", "a://[", "a:b", "/", "{}", "$(a)", "x" * 300, "~a"]
    commands = list(scripts(1, 1500))
    for _ in range(3000):
        row = chance.choice(PROGRAMS)
        words = [chance.choice(part.split("|")) for part in row.command.split()]
        own = [option for listed in (*row.values.values(), *row.flags.values()) for option in listed.split()] or options
        commands.append(
            " ".join(words + [chance.choice(chance.choice([own, odd, odd, names, SYNTAX])) for _ in range(4)])
        )
    for command in commands:
        with suppress(ToolError):
            found = effects(command)
            assert found and (is_hidden(found) or not parse(parser, command, []).has_error), command


def test_no_command_that_bash_runs_is_missed(effects, tmp_path):
    count = 1200
    prelude = 'mark() { echo "$1" >> "$LOG"; }\n'
    log, bash, understood = tmp_path / "log", shutil.which("bash"), 0
    for script in scripts(2, count):
        found = effects(script)
        if is_hidden(found) or re.search(r"\([\s\\]*\)", script):  # a function could call itself
            continue
        log.write_text("")
        subprocess.run([bash, "-c", prelude + script], cwd=tmp_path, env={"PATH": "/none", "LOG": str(log)},
                       stdin=subprocess.DEVNULL, capture_output=True, timeout=30)  # fmt: skip
        seen = {e.argv[1] for e in found if isinstance(e, Run) and e.argv[0] == "mark" and e.argv[1:]}
        assert set(re.findall(r"(?m)^\d+$", log.read_text())) <= seen, script
        understood += 1
    assert understood > count // 4
