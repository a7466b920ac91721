import pytest

from tests.support import Permissive


@pytest.fixture
def dus(dus):
    dus.use("history", "undo", "files")
    dus.add(Permissive())
    dus.default_answer = "restore"
    return dus
