"""Every way to install, each into a new environment and used outside the checkout."""

import json
import shutil
import subprocess
import sys
import tomllib

import pytest

from duscode.testing import call
from tests.support import ROOT

pytestmark = [pytest.mark.installing, pytest.mark.timeout(900)]
UV = ROOT / ".ci/uv"
PLUGINS = sorted(manifest.parent for manifest in ROOT.glob("plugins/*/*/pyproject.toml"))


def run(*command, **options):
    return subprocess.run(command, check=True, stdin=subprocess.DEVNULL, **options)


def new_environment(folder, *packages):
    run(UV, "venv", "--quiet", "--python", sys.executable, folder)
    run(UV, "pip", "install", "--quiet", "--python", folder, *packages, cwd=folder)
    return folder / "bin"


@pytest.fixture(scope="session")
def wheels(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheels")
    run("env", "DUSCODE_RELEASE=1", UV, "build", "--quiet", "--all-packages", "--wheel", "--out-dir", folder, cwd=ROOT)
    return {wheel.name.split("-")[0].removeprefix("duscode_"): wheel for wheel in folder.glob("*.whl")}


def carries_out_a_task(dus, bin):
    dus.use("*")
    dus.write("a.txt", "marmalade")
    dus.server.script(call("read_file", path="a.txt"), "Read it.")
    done = run(bin / "dus", "run", "Read a.txt", cwd=dus.repo, env=dus.env, capture_output=True, text=True)
    assert "did not load" not in done.stderr
    return done.stdout == "Read it.\n" and b"marmalade" in dus.server.requests[-1].body


def test_pip_from_a_git_url(dus):
    source = dus.root / "source"
    listed = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT, capture_output=True)
    for name in listed.stdout.decode().split("\0")[:-1]:
        if (ROOT / name).exists():
            (source / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, source / name)
    run("sh", "-c", "git init -q && git add -A && git commit -qm All", cwd=source, env=dus.env)
    run(sys.executable, "-m", "venv", dus.root / "venv")
    run(dus.root / "venv/bin/pip", "install", "--quiet", "--no-compile", f"git+{source.as_uri()}")
    shutil.rmtree(source)
    assert carries_out_a_task(dus, dus.root / "venv/bin")


def test_uv_tool_from_the_folder_and_a_new_plugin_in_it(dus):
    places = [f"UV_TOOL_DIR={dus.root}/tools", f"UV_TOOL_BIN_DIR={dus.root}/bin"]
    run("env", *places, UV, "tool", "install", "--quiet", "--python", sys.executable, ROOT)
    assert carries_out_a_task(dus, dus.root / "bin")

    def plugins(*words):
        command = ["env", f"DUSCODE_HOME={dus.home}", f"DUSCODE_SOCKET={dus.home}/none", dus.root / "bin/dus"]
        return run(UV, "run", "--no-project", *command, "plugins", *words, cwd=dus.repo, stdout=subprocess.PIPE).stdout

    plugins("new", "billing")
    assert b"Installed billing" in plugins("add", "./duscode-billing")
    assert {plugin["name"]: plugin["state"] for plugin in json.loads(plugins("--json"))}["billing"] == "on"
    plugins("remove", "billing")
    assert b"billing" not in plugins()


def test_wheels(dus, wheels):
    assert carries_out_a_task(dus, new_environment(dus.root / "venv", *wheels.values()))


def test_the_kernel_with_one_provider_one_tool_plugin_and_one_front_end(dus, wheels):
    bin = new_environment(dus.root / "venv", *(wheels[name] for name in ("core", "chat", "dialogue", "headless")))
    dus.use("*")
    dus.server.script(call("echo", text="marmalade"), "Echoed.")
    assert run(bin / "dus", "run", "Echo", cwd=dus.repo, env=dus.env, capture_output=True).stdout == b"Echoed.\n"
    assert dus.server.requests[-1].json["messages"][-1]["content"] == "marmalade"


@pytest.mark.parametrize("folder", PLUGINS, ids=lambda folder: folder.name)
def test_each_plugin_needs_only_what_it_declares(dus, wheels, folder):
    bin = new_environment(dus.root / "venv", wheels["core"], wheels[folder.name])
    project = tomllib.loads((folder / "pyproject.toml").read_text())["project"]
    assert list(project["entry-points"]["duscode.plugins"]) == [folder.name]
    script = (
        f"import pkgutil, importlib, duscode_{folder.name} as p\n"
        "for m in pkgutil.walk_packages(p.__path__, p.__name__ + '.'):\n"
        "    m.name.endswith('__main__') or importlib.import_module(m.name)"
    )
    run(bin / "python", "-I", "-c", script)
