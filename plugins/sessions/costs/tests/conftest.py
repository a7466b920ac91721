import pytest

from tests.support import Permissive


@pytest.fixture(autouse=True)
def no_approvals(dus):
    dus.add(Permissive())
