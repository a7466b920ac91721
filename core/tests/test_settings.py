import json
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated

import pytest

from core.tests.kit import plugin
from duscode.api import Convenience, CoreSettings, Settings, UsageError
from duscode.protocol import RequestFailed
from duscode.storage import editing_json, read_json


class Comforts(Settings):
    music: Annotated[bool, Convenience] = True
    start_program: str = ""


def user_file(dus, content):
    dus.configure()
    (file := dus.home / ".duscode/config.json").write_bytes(content)
    return file


def test_each_layer_wins_over_the_one_before(dus):
    dus.configure(model="a/user", reasoning="low", maxTurns=1, retries=1)
    dus.write(".duscode/config.json", '{"model": "a/project", "reasoning": "high", "maxTurns": 2}')
    dus.env |= {"DUSCODE_MODEL": "a/env", "DUSCODE_MAX_TURNS": "3"}
    dus.command("trust --yes")
    settings = dus.open(model="a/flag").settings(CoreSettings)
    assert (settings.retries, settings.reasoning, settings.max_turns, settings.model) == (1, "high", 3, "a/flag")


def test_an_untrusted_project_can_only_switch_conveniences_off(dus):
    dus.add(plugin(settings_models=lambda: Comforts))
    dus.write(".duscode/config.json", '{"music": false, "startProgram": "x", "judgement": false}')
    assert dus.session.settings.values == {"music": False}
    assert "dus trust" in dus.wait_for("notice.given")["text"]


def test_trust_covers_the_exact_content_only(dus):
    dus.write(".duscode/config.json", '{"maxTurns": 7}')
    dus.answers.append("trust")
    dus.command("trust")
    assert dus.open().settings(CoreSettings).max_turns == 7
    dus.write(".duscode/config.json", '{"maxTurns": 8}')
    assert dus.open().settings(CoreSettings).max_turns == 150


def test_an_unknown_key_is_named_with_the_nearest(dus):
    dus.configure(maxTruns=3)
    dus.open()
    assert "'maxTruns'" in (text := dus.wait_for("notice.given")["text"])
    assert "Did you mean 'maxTurns'?" in text


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b'{\n"model": "a/b",\n}', "line "),
        (b"[]", "one JSON object"),
        (b'{"maxTurns": "many"}', "maxTurns: Input should be a valid integer"),
        (b'{"models": {"a/b": {"contextWindo": 1}}}', "Did you mean 'contextWindow'?"),
        (b'{"version": 2}', "Update Duscode"),
        (b'{"model": "caf\xe9/x"}', "not UTF-8"),
    ],
)
def test_a_wrong_file_is_explained(dus, content, said):
    file = user_file(dus, content)
    with pytest.raises(RequestFailed) as failure:
        dus.open()
    assert said in str(failure.value) and str(file) in str(failure.value)
    assert failure.value.status == 2


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it_is_read(dus, encoding):
    user_file(dus, '{\r\n"model": "a/é"\r\n}\r\n'.encode(encoding))
    assert dus.session.settings(CoreSettings).model == "a/é"


def test_a_file_that_does_not_parse_is_never_overwritten(dus):
    file = user_file(dus, b"{oops")
    with pytest.raises(UsageError), editing_json(file) as data:
        data["a"] = 1
    assert file.read_bytes() == b"{oops"


def test_edits_at_the_same_time_lose_nothing(tmp_path):
    def add(number):
        with editing_json(tmp_path / "a.json") as data:
            data[str(number)] = number

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(add, range(24)))
    assert len(read_json(tmp_path / "a.json")) == 24
    assert json.loads((tmp_path / "a.json").read_text())["version"] == 1
    assert (tmp_path / "a.json").stat().st_mode & 0o777 == 0o600
