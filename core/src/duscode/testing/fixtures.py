"""The pytest plugin."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from duscode.testing.harness import Harness


@pytest.fixture
def dus(tmp_path_factory: pytest.TempPathFactory) -> Iterator["Harness"]:
    from duscode.testing.harness import Harness

    with Harness(tmp_path_factory.mktemp("dus")) as harness:
        yield harness
