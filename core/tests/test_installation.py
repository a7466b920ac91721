import itertools
import sys
import time

import pytest

from duscode._kernel.installation import Installation


@pytest.fixture
def launch(tmp_path, monkeypatch):
    """Gives the number of the launch that made the value."""
    (tmp_path / "site/kept_package/inner").mkdir(parents=True)
    for name in ("__init__.py", "inner/words.txt"):
        (tmp_path / "site/kept_package" / name).touch()
    monkeypatch.setattr(sys, "path", [str(tmp_path / "site")])
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    numbers, now = itertools.count(1), time.time

    def launch(seconds_later=60):
        monkeypatch.setattr(time, "time", lambda: now() + seconds_later)
        installation, number = Installation(str(tmp_path / "kept")), next(numbers)
        value = installation.recall("key", lambda: number, "kept_package")
        installation.save()
        return value

    yield launch
    del sys.modules["kept_package"]


def change(path, watched):
    """The times of files tick coarsely."""
    before = watched.stat().st_ctime
    while watched.stat().st_ctime == before:
        path.unlink(missing_ok=True)
        path.touch()


def test_a_value_lasts_until_something_is_installed_or_its_package_changes(launch, tmp_path):
    assert [launch(), launch()] == [1, 1]
    change(tmp_path / "site/other.py", tmp_path / "site")
    assert [launch(), launch()] == [3, 3]
    change(words := tmp_path / "site/kept_package/inner/words.txt", words)
    assert [launch(), launch()] == [5, 5]


def test_nothing_is_kept_while_files_are_changing(launch):
    assert [launch(seconds_later=-60), launch(), launch()] == [1, 2, 2]


@pytest.mark.parametrize("content", ["", "[1", "null", "[1, 2]", "[0, 0, {}]"])
def test_a_damaged_file_is_replaced(launch, tmp_path, content):
    launch()
    (tmp_path / "kept").write_text(content)
    assert [launch(), launch()] == [2, 2]


def test_a_file_that_is_damaged_but_still_json_is_replaced(launch, tmp_path):
    launch()
    (tmp_path / "kept").write_text((tmp_path / "kept").read_text().replace(", 1]", ", 7]"))
    assert [launch(), launch()] == [2, 2]
