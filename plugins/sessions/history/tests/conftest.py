import pytest

from duscode.api import Allow, hook


class Permissive:
    @hook
    def permission_rules(self):
        return [lambda effect, call: Allow("a test")]


@pytest.fixture
def dus(dus):
    dus.use("history", "undo", "files")
    dus.add(Permissive())
    dus.default_answer = "restore"
    return dus
