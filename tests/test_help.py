import json
import re

from duscode.api import DusError
from duscode.testing import call


def test_a_commands_help_lists_those_under_it(dus):
    dus.use("memory")
    shown = dus.cli("memory", "--help").stdout
    assert "--all" in shown and "memory remove" in shown


def test_trust_prints_data(dus):
    dus.write(".duscode/config.json", "{}")
    assert json.loads(dus.cli("trust", "--yes", "--json").stdout) == {"trusted": [".duscode/config.json"]}


def test_help_before_a_commands_name_is_no_prompt(dus):
    dus.use("memory", "headless")
    for name in ("run", "memory add"):
        assert dus.cli("help", *name.split()).stdout.startswith(f"usage: dus {name} ")


def test_the_list_of_commands_has_one_line_for_each_family(dus):
    dus.use("memory")
    [line] = [line for line in dus.cli("--help").stdout.splitlines() if line.startswith("dus memory")]
    assert line.endswith("(add, edit, list, remove)")


def test_every_button_of_the_home_runs(dus):
    dus.use("team", "history")
    dus.run("Go", call("team"), DusError("Left unfinished"))
    dus.session = dus.open()
    commands = re.findall(r'"command": "([^"]+)"', json.dumps(dus.command("home")["view"]))
    assert len(commands) > 1 and [dus.command(line)["status"] for line in commands] == [0] * len(commands)
