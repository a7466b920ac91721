import os
import stat

import pytest

from tests.support import Permissive


@pytest.fixture
def dus(dus):
    dus.use("undo", "files", "shell")
    dus.add(Permissive())
    return dus


@pytest.fixture
def picture():
    """Every entry below a folder, with its mode and its bytes."""

    def take(root):
        found = {}
        for folder, folders, files in os.walk(root):
            folders[:] = [name for name in folders if name != ".git"]
            for path in (os.path.join(folder, name) for name in folders + files if name != ".git"):
                mode = os.lstat(path).st_mode
                content = os.readlink(path) if stat.S_ISLNK(mode) else None
                if stat.S_ISREG(mode):
                    with open(path, "rb") as file:
                        content = file.read()
                found[os.path.relpath(path, root)] = (oct(mode), content)
        return found

    return take
