import pytest

from duscode.api import Allow, hook


class AllowAll:
    @hook
    def permission_rules(self):
        return lambda effect, call: Allow("the test's own calls")


@pytest.fixture(autouse=True)
def no_approvals(dus):
    dus.add(AllowAll())
