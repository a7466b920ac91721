import pytest

from duscode.api import Service, hook
from duscode.contracts import Guards


class EnvIsSecret:
    def is_secret(self, path):
        return path.name == ".env"

    @hook
    def services(self):
        return Service(Guards, lambda session: self)


@pytest.fixture(autouse=True)
def plugins(dus):
    dus.use("prompts", "modes", "shell", "files")
    dus.add(EnvIsSecret())
