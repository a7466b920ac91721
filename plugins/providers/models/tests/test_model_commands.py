import json

import pytest

from duscode.api import Answer
from duscode.testing import Raw
from tests.wires import KEY, point, refusal


@pytest.fixture(autouse=True)
def models(dus):
    dus.use("models", "chat", "anthropic")
    point(dus)
    # Whatever a test sets up, it reaches only the scripted server.
    dus.env["HTTPS_PROXY"] = dus.server.url
    dus.server.pages["/v1/models"] = {"data": [{"id": "one", "max_model_len": 9000}, {"id": "two"}]}
    dus.model.preference = 100


def saved(dus):
    return json.loads((dus.home / ".duscode/config.json").read_text())


def test_a_key_is_saved_privately_and_never_shown(dus):
    dus.env["DEEPSEEK_API_KEY"] = "short"
    added = dus.cli("providers", "add", "anthropic", "-", input=f'export ANTHROPIC_API_KEY="{KEY}"\r\n')
    assert saved(dus)["providers"] == {"anthropic": {"apiKey": KEY}}, added.stderr
    assert (dus.home / ".duscode/config.json").stat().st_mode & 0o777 == 0o600
    listed = dus.command("providers")
    sources = {row["name"]: row["key_source"] for row in listed["data"]["providers"] if row["has_key"]}
    assert sources == {"anthropic": "settings", "deepseek": "DEEPSEEK_API_KEY"}
    assert not any(key in f"{added}{listed}" for key in (KEY, "short"))


def test_a_further_endpoint_is_added_probed_chosen_and_removed(dus):
    dus.answers.append(KEY)
    dus.command(f"providers add work --url {dus.server.url}/v1/ --header 'X-Team: blue'")
    assert dus.command("providers probe work")["data"]["providers"][0]["models"] == ["one", "two"]
    dus.command("models use two")
    dus.session = dus.open()
    dus.run("Go")
    (request,) = dus.server.requests
    assert (request.json["model"], request.headers["x-team"]) == ("two", "blue")
    assert KEY not in str(dus.events)
    dus.command("providers remove work")
    assert saved(dus).keys() == {"version", "retries"}


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("providers add antropic", "Did you mean 'anthropic'"),
        ("providers add work --url x --wire antropic", "Did you mean 'anthropic'"),
        ("providers add custom http://localhost/v1", "--url"),
        ("providers add custom --header nocolon", "Name: value"),
        ("providers add anthropic two words", "not a key"),
        ("providers disable nobody", "no provider"),
        ("models use sonnet", "PROVIDER/MODEL"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_saved(dus, line, said):
    with pytest.raises(Exception, match=said):
        dus.command(line)
    assert saved(dus) == {"retries": 0}


def test_a_probe_gives_one_line_for_a_bad_key(dus):
    dus.env |= {"ANTHROPIC_BASE_URL": dus.server.url, "ANTHROPIC_API_KEY": KEY}
    dus.server.pages["/v1/models?limit=1000"] = refusal("invalid x-api-key", 401)
    output = dus.command("providers probe anthropic")
    assert output["status"] == 1
    assert "ANTHROPIC_API_KEY" in output["view"]["rows"][0][1]
    assert "anthropic/claude-sonnet-5-6" in [model["id"] for model in dus.command("models")["data"]["models"]]


def test_a_disabled_provider_is_neither_picked_nor_called(dus):
    dus.env["CUSTOM_BASE_URL"] = f"{dus.server.url}/v1"
    assert dus.command("models current")["data"]["model"] == "custom/one"
    dus.command("providers disable custom")
    assert dus.command("models current")["data"]["model"] == "scripted/model"
    assert "dus providers enable custom" in dus.run("Go", model="custom/one").report.reason
    dus.command("providers enable custom")
    assert dus.run("Go").report.outcome == "done"


def test_enabled_models_make_the_menu(dus):
    dus.env["CUSTOM_BASE_URL"] = f"{dus.server.url}/v1"
    dus.command("models enable custom/two --window 50000")
    rows = dus.command("models custom")["view"]["body"][0]["rows"]
    assert rows == [["custom/one", "9,000", "", ""], ["custom/two", "50,000", "", "default"]]
    dus.answers.append("custom/two")
    dus.command("model")
    assert [option["id"] for option in dus.wait_for("question.asked")["options"]] == ["custom/two"]
    assert "model" not in saved(dus)


def test_reasoning_is_set_for_the_session(dus):
    dus.command("reasoning high")
    dus.run("Go")
    assert dus.model.requests[0].reasoning == "high"


def test_setup_offers_the_local_server(dus):
    dus.env["DUSCODE_LOCAL_SERVERS"] = dus.server.url
    dus.answers += ["The local server that is running", "custom/two"]
    assert dus.command("setup")["data"] == {"model": "custom/two"}
    assert saved(dus)["model"] == "custom/two"


def test_setup_asks_again_for_a_key_that_is_refused(dus):
    attempts = iter([b'{"error": "invalid x-api-key"}'])
    dus.configure(providers={"anthropic": {"baseUrl": dus.server.url}})
    dus.server.pages["/v1/models?limit=1000"] = Raw(attempts, 401)
    dus.answers += ["anthropic", "again", KEY, "keep", "Automatic"]
    assert dus.command("setup")["data"]["model"].startswith("anthropic/")
    assert (saved(dus)["model"], saved(dus)["providers"]["anthropic"]["apiKey"]) == ("anthropic", KEY)
    assert KEY not in str(dus.events)


def test_setup_keeps_nothing_of_an_address_that_was_given_up(dus):
    dus.answers += ["custom", f"{dus.server.url}/wrong", "no", Answer()]
    assert dus.command("setup")["data"] == {"model": None}
    assert "providers" not in saved(dus)


def test_with_nothing_set_up_and_no_terminal(dus):
    assert json.loads(dus.cli("models", "current", "--json").stdout)["model"] is None
    done = dus.cli("setup")
    assert (done.returncode, "dus providers add" in done.stderr) == (2, True)


def test_a_provider_with_a_key_comes_before_one_with_only_an_address(dus):
    dus.env |= {"ANTHROPIC_BASE_URL": dus.server.url, "DEEPSEEK_BASE_URL": dus.server.url, "DEEPSEEK_API_KEY": KEY}
    assert dus.command("models current")["data"]["model"] == "deepseek/deepseek-flash"


def test_a_local_model_is_chosen_by_its_name_alone(dus):
    dus.configure(providers={"custom": {"baseUrl": f"{dus.server.url}/v1"}})
    dus.command("models use two")
    assert saved(dus)["model"] == "custom/two"


def test_providers_that_are_not_set_up_keep_their_order(dus):
    dus.use("responses")
    names = [row["name"] for row in dus.command("providers")["data"]["providers"]]
    assert names.index("anthropic") < names.index("openai") < names.index("deepseek")
