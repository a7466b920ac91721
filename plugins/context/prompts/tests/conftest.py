import pytest


@pytest.fixture(autouse=True)
def plugins(dus):
    dus.use("prompts", "modes", "guards", "shell", "files")
