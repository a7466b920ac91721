import json

import pytest

from duscode.api import CoreSettings, Health, Settings, hook
from duscode.protocol import RequestFailed


class Vendors(Settings):
    vendors: dict[str, dict[str, str]] = {}  # noqa: RUF012


class Plugin:
    @hook
    def settings_models(self):
        return Vendors

    @hook
    def health(self):
        return Health("Coffee", False, "empty. Brew some.")


@pytest.fixture(autouse=True)
def manage(dus):
    dus.use("manage")
    dus.add(Plugin())


def stored(dus):
    return json.loads((dus.home / ".duscode/config.json").read_text())


def test_a_setting_is_set_read_and_unset(dus):
    dus.command("config set maxTurns 7")
    dus.command("config set models.custom/qwen3.5-7b.contextWindow 32000")
    assert stored(dus) == {"version": 1, "maxTurns": 7, "models": {"custom/qwen3.5-7b": {"contextWindow": 32000}}}
    assert dus.command("config get maxTurns")["view"]["text"] == "7"
    dus.command("config unset maxTurns")
    assert dus.command("config")["data"]["maxTurns"] == 150


@pytest.mark.parametrize(("line", "said"), [("maxTurn 7", "Did you mean 'maxTurns'"), ("maxTurns lots", "integer")])
def test_a_wrong_setting_is_not_written(dus, line, said):
    dus.configure(retries=1)
    with pytest.raises(RequestFailed, match=said):
        dus.command(f"config set {line}")
    assert stored(dus) == {"retries": 1}


def test_a_key_is_set_but_never_read_back_and_survives_a_form(dus):
    dus.command("config set vendors.a.apiKey tiny")
    shown = dus.command("config schema")["data"]["values"]["vendors"]
    assert "tiny" not in repr([shown, dus.command("config"), dus.command("config get vendors.a")])
    dus.request("command/run", words=["config", "set"], args={"key": "vendors", "value": json.dumps(shown)})
    assert stored(dus)["vendors"] == {"a": {"apiKey": "tiny"}}


def test_the_users_own_change_keeps_a_project_trusted_but_trusts_no_strangers_content(dus):
    dus.command("config set --project maxTurns 7")
    assert dus.open().settings(CoreSettings).max_turns == 7
    dus.write(".duscode/config.json", '{"retries": 99}')
    dus.command("config set --project maxTurns 8")
    assert dus.open().settings(CoreSettings).retries == 4


def test_doctor_gathers_what_plugins_say(dus):
    output = dus.command("doctor")
    assert ["failed", "Coffee: empty. Brew some."] in output["view"]["items"]
    assert output["status"] == 1


def test_a_plugin_is_switched_off_and_on(dus):
    dus.command("plugins disable files")
    assert {p["name"]: p["state"] for p in dus.command("plugins")["data"]}["files"] == "off"
    dus.command("plugins enable duscode-files")
    assert stored(dus)["plugins"] == {}


def test_a_secret_cannot_reach_the_project_by_a_dotted_key_and_may_be_all_digits(dus):
    with pytest.raises(RequestFailed, match="take no keys"):
        dus.command("config set --project vendors.headers.Authorization abc")
    dus.command("config set vendors.acme.apiKey 12345678")
    assert stored(dus)["vendors"] == {"acme": {"apiKey": "12345678"}}


def test_a_masked_value_that_is_sent_back_never_replaces_the_secret(dus):
    dus.configure(vendors=(vendors := {"acme": {"url": "db://me:hunter2hunter2@host"}}))
    dus.session.redactor.add(["hunter2hunter2"])
    shown = json.dumps(dus.command("config get vendors")["data"]["vendors"])
    assert "hunter2" not in shown
    dus.command(f"config set vendors {shown}")
    with pytest.raises(RequestFailed, match="in full"):
        dus.command(f"config set vendors {shown}".replace("host", "other"))
    assert stored(dus)["vendors"] == vendors
