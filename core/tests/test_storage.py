import subprocess
import sys

import pytest

from duscode.storage import write_atomically

KILLED = """
import os, pathlib, sys
from duscode.storage import write_atomically
sys.addaudithook(lambda event, args: event == "os.rename" and os.kill(os.getpid(), 9))
write_atomically(pathlib.Path("work/file"), b"new", drafts=pathlib.Path("drafts"))
"""


@pytest.fixture
def file(tmp_path):
    for name in ("work", "drafts"):
        (tmp_path / name).mkdir()
    (tmp_path / "work/file").write_bytes(b"old")
    return tmp_path / "work/file"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has files without a name")
def test_a_kill_at_the_last_moment_leaves_nothing_among_the_users_files(file, tmp_path):
    assert subprocess.run([sys.executable, "-B", "-c", KILLED], cwd=tmp_path).returncode == -9
    assert {path.name: path.read_bytes() for path in file.parent.iterdir()} == {"file": b"old"}
    assert [path.read_bytes() for path in (tmp_path / "drafts").iterdir()] == [b"new"]


@pytest.mark.parametrize("drafts", ["drafts", "missing"])
def test_a_whole_write_leaves_no_draft(file, tmp_path, drafts):
    write_atomically(file, b"new", drafts=tmp_path / drafts)
    assert {path: path.read_bytes() for path in tmp_path.glob("*/*")} == {file: b"new"}
