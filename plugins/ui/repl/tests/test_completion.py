"""Each real shell completes `dus` when Tab is pressed."""

import os
import select
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.support import need

SHELLS = {
    "bash": (["--norc", "-i"], 'eval "$(dus completion bash)"'),
    "zsh": (["-f", "-i"], 'autoload compinit; compinit -u -D; eval "$(dus completion zsh)"'),
}


@pytest.fixture
def env(dus):
    dus.use("repl", "prompts", "modes")
    dus.write(".duscode/commands/deploy.md", "Deploy it.")
    return dus.env | {"PATH": f"{Path(sys.executable).parent}:{dus.env['PATH']}", "TERM": "xterm"}


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_completes_a_project_s_command(dus, env, shell):
    (arguments, setup), (master, slave), seen = SHELLS[shell], os.openpty(), b""
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), slave)
    with subprocess.Popen(
        [need(shell), *arguments], cwd=dus.repo, env=env, start_new_session=True, **streams
    ) as process:
        try:
            for keys, wanted in ((f"{setup}; echo $((6 * 7))ready\r", b"42ready"), ("dus dep\t\r", b"Deploy it.\r")):
                os.write(master, keys.encode())
                deadline = time.monotonic() + 40
                while wanted not in seen:
                    assert select.select([master], [], [], max(0, deadline - time.monotonic()))[0], seen
                    seen += os.read(master, 65536)
        finally:
            process.kill()
            os.close(master)
            os.close(slave)


def test_fish_completes_commands_flags_and_values(dus, env):
    lines = ("dus revi", "dus --mode pl", "dus --cont", "dus trust --rev")
    script = "dus completion fish | source; " + "; ".join(f"complete -C '{line}'" for line in lines)
    found = subprocess.check_output([need("fish"), "--no-config", "-c", script], cwd=dus.repo, env=env, text=True)

    assert [line.split("\t")[0] for line in found.splitlines()] == ["review", "plan", "--continue", "--revoke"]
