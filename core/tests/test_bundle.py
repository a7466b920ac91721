import json
import os
import subprocess
import sys

import pytest

PROGRAM = r"""
import sys
sys.path[:1] = ["first", "second"]
from duscode._kernel.bundle import Bundle

(bundle := Bundle("bundle")).install()
opened = []
sys.addaudithook(lambda event, args: event == "open" and "second" in str(args[0]) and opened.append(args[0]))
import alone, package.inner
count = len(opened)
import inspect, json
from importlib.resources import files
bundle.save()
source, data = inspect.getsource(package.inner), (files(package) / "data").read_text()
print(json.dumps([count, alone.VALUE, package.inner.VALUE, source, data, package.__file__, package.inner.__cached__]))
"""


@pytest.fixture
def folder(tmp_path):
    for name in ("first", "second/package"):
        (tmp_path / name).mkdir(parents=True)
    for name in ("alone.py", "package/__init__.py", "package/inner.py", "package/data"):
        (tmp_path / "second" / name).write_text("VALUE = 1\n")
    return tmp_path


def launch(folder):
    env = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    program = PROGRAM.replace('"first", "second"', f'"{folder}/first", "{folder}/second"')
    return json.loads(subprocess.check_output([sys.executable, "-c", program], cwd=folder, env=env))


def test_a_second_launch_opens_no_module_and_behaves_alike(folder):
    first, second = launch(folder), launch(folder)
    assert first[0] >= 3
    assert second == [0, *first[1:]]
    assert second[1:5] == [1, 1, "VALUE = 1\n", "VALUE = 1\n"]


def test_a_changed_module_is_read_afresh(folder):
    launch(folder)
    (folder / "second/package/inner.py").write_text("VALUE = 22\n")
    assert launch(folder)[1:3] == [1, 22]


def test_a_module_that_comes_earlier_in_the_path_wins(folder):
    launch(folder)
    (folder / "first/alone.py").write_text("VALUE = 3\n")
    assert launch(folder)[1:3] == [3, 1]


def test_a_module_that_became_a_package_is_found(folder):
    launch(folder)
    (folder / "second/alone.py").unlink()
    (folder / "second/alone").mkdir()
    (folder / "second/alone/__init__.py").write_text("VALUE = 4\n")
    assert launch(folder)[1] == 4


@pytest.mark.parametrize("damage", [lambda kept: b"", lambda kept: kept[:99], lambda kept: kept[:20_000]])
def test_a_damaged_file_is_replaced(folder, damage):
    whole = launch(folder)[1:]
    (folder / "bundle").write_bytes(damage((folder / "bundle").read_bytes()))
    assert launch(folder)[1:] == whole
    assert launch(folder) == [0, *whole]


def test_a_place_that_cannot_be_written_costs_only_time(folder):
    (folder / "bundle").mkdir()
    assert launch(folder)[1:3] == [1, 1]
    assert sorted(path.name for path in folder.iterdir()) == ["bundle", "first", "second"]


ODD_MODULES = """
import sys
from importlib.util import LazyLoader, module_from_spec, spec_from_file_location
from duscode._kernel.bundle import Bundle

sys.dont_write_bytecode = False
lazy, renamed = spec_from_file_location("lazy", "lazy.py"), spec_from_file_location("before", "second/alone.py")
lazy.loader, renamed.name = LazyLoader(lazy.loader), "after"
sys.modules.update(lazy=module_from_spec(lazy), after=module_from_spec(renamed))
lazy.loader.exec_module(sys.modules["lazy"])
Bundle("bundle").save()
"""


def test_saving_neither_loads_a_lazy_module_nor_trips_on_a_renamed_one(folder):
    (folder / "lazy.py").write_text("import a_library_that_is_not_installed\n")
    subprocess.run([sys.executable, "-c", ODD_MODULES], cwd=folder, check=True)
    assert (folder / "bundle").exists()
