"""The template and the tutorial, installed as a stranger would install them."""

import json
import re
import subprocess
import sys

from duscode.testing import call
from tests.support import ROOT

PLUGINS = ["providers/chat", "tools/files", "permissions/modes", "permissions/guards", "ui/headless"]


def test_habits_installed_into_a_clean_environment_change_the_outcome(dus):
    tutorial, programs = dus.root / "tutorial", dus.root / "venv/bin"
    page = (ROOT / "docs/writing-plugins.md").read_text("utf-8")
    for path, content in re.findall(r"(?ms)^`([\w/.]+)`:\n\n```\w+\n(.*?)^```", page):
        (tutorial / path).parent.mkdir(parents=True, exist_ok=True)
        (tutorial / path).write_text(content)
    packages = [ROOT / "core", *(ROOT / "plugins" / name for name in PLUGINS), ROOT / "plugin-template", tutorial]
    subprocess.run([ROOT / ".ci/uv", "venv", "--quiet", "--python", sys.executable, programs.parent], check=True)
    install = [ROOT / ".ci/uv", "pip", "install", "--quiet", "--no-sources", "--python", programs / "python"]
    subprocess.run([*install, "pytest", *packages], check=True, cwd=dus.root)
    dus.use("*")
    dus.env.pop("PYTHONDONTWRITEBYTECODE", None)
    dus.write("CHANGELOG.md", "# Changes\n")

    def task(path):
        dus.server.script(call("write_file", path=path, content="VERSION = 2\n"))
        command = [programs / "dus", "run", "--json", "--mode", "auto", "Raise the version"]
        done = subprocess.run(command, cwd=dus.repo, env=dus.env, stdin=subprocess.DEVNULL, capture_output=True)
        return done.returncode, json.loads(done.stdout.splitlines()[-1])["verdict"]

    assert task("app.py") == (3, "failed")
    dus.configure(judgement={"changelog": False})
    assert task("other.py") == (0, "unverified")
    assert len((ROOT / "plugin-template/src/duscode_acme/changelog.py").read_text().splitlines()) < 30
    for folder in (ROOT / "plugin-template", tutorial):
        command = [programs / "python", "-m", "pytest", "-q", "-p", "no:cacheprovider", "-c", "pyproject.toml"]
        own = subprocess.run(command, cwd=folder, env=dus.env, capture_output=True, text=True)
        assert own.returncode == 0, own.stdout
