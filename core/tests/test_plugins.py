import json

import pytest

from core.tests.kit import plugin
from duscode.api import UsageError


def install(dus, name, source, essential=False):
    """Lays a distribution out as an installer would."""
    site = dus.root / "site"
    (info := site / f"{name}-1.0.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
    groups = ["duscode.plugins", *["duscode.essential"] * essential]
    (info / "entry_points.txt").write_text("".join(f"[{group}]\n{name} = {name}\n" for group in groups))
    (site / f"{name}.py").write_text(source)
    dus.env["PYTHONPATH"] = str(site)
    dus.use(name)


GREETER = """
from typing import Annotated
from duscode.api import Args, Command, Takes, hook

class Greet(Args):
    name: Annotated[str, Takes.TEXT]
    loud: bool = False

async def greet(session, args):
    return f"Hello, {args.name}" + "!" * args.loud

@hook
def commands():
    return Command("greet", "Says hello", greet, Greet)
"""


def test_an_installed_plugin_adds_a_command(dus):
    install(dus, "greeter", GREETER)
    assert dus.cli("greet", "big", "world", "--loud").stdout == "Hello, big world!\n"
    assert json.loads(dus.cli("greet", "-", "--json", input="pipe").stdout)["text"] == "Hello, pipe"
    assert "Says hello" in dus.cli("--help").stdout
    assert "--loud" in dus.cli("greet", "--help").stdout
    mistyped = dus.cli("gret")
    assert mistyped.returncode == 2
    assert "Did you mean 'greet'?" in mistyped.stderr


@pytest.mark.parametrize("source", ["raise SystemExit(9)", "import no_such_module", "def broken(:"])
def test_a_plugin_that_cannot_load_is_named_and_stops_nothing(dus, source):
    install(dus, "broken", source)
    install(dus, "greeter", GREETER)
    done = dus.cli("greet", "you")
    assert (done.returncode, done.stdout) == (0, "Hello, you\n")
    assert "'broken' did not load" in done.stderr


def test_a_misspelt_hook_is_named(dus):
    with pytest.raises(UsageError, match="Did you mean 'before_step'"):
        dus.engine.plugins.add("typo", plugin(before_stpe=lambda: None))
