import threading

import pytest

from duscode.testing import Raw, Server, call
from tests.support import free_port
from tests.wires import KEY, refusal

LM_STUDIO = {
    "key": "m",
    "max_context_length": 131_072,
    "loaded_instances": [{"id": "m", "config": {"context_length": 6000}}],
}


@pytest.fixture(autouse=True)
def local(dus, monkeypatch):
    for patience in ("_LIST_SECONDS", "_STATE_SECONDS"):  # a busy machine may take longer than a user should wait
        monkeypatch.setattr(f"duscode_chat.local.{patience}", 60)
    dus.use("chat", "files")
    dus.server.pages["/v1/models"] = {"data": [{"id": "nomic-embed-text"}, {"id": "m"}]}
    dus.env["DUSCODE_LOCAL_SERVERS"] = f"http://127.0.0.1:{free_port()}/v1,{dus.env.pop('CUSTOM_BASE_URL')}"


def ollama(dus, window):
    dus.server.pages["/api/ps"] = {"models": [{"name": "m:latest", "context_length": window}]}


def test_a_running_server_is_found_and_given_no_key(dus):
    dus.env["CUSTOM_API_KEY"] = KEY
    assert dus.do(dus.session.models.provider("custom").default_model) == "m"
    assert dus.run("Go", model="custom").report.outcome == "done"
    assert "authorization" not in dus.server.requests[0].headers


def test_the_server_that_has_the_named_model_is_used(dus):
    with Server() as other:
        other.pages["/v1/models"] = {"data": [{"id": "wanted:latest"}]}
        dus.env["DUSCODE_LOCAL_SERVERS"] += f",{other.url}"
        dus.run("Go", model="custom/wanted")
        other.shutdown()
    assert (len(other.requests), len(dus.server.requests)) == (1, 0)


def test_without_a_server_it_says_what_to_start(dus):
    dus.env["DUSCODE_LOCAL_SERVERS"] = f"http://127.0.0.1:{free_port()}/v1"
    assert "Start Ollama" in dus.run("Go", model="custom/m").report.reason


@pytest.mark.parametrize(
    "pages",
    [
        {"/v1/models": {"data": [{"id": "m", "max_model_len": 6000}]}},
        {"/v1/models": {"data": [{"id": "file.gguf", "meta": {"n_ctx": 6000, "n_ctx_train": 131_072}}]}},
        {"/props": {"default_generation_settings": {"n_ctx": 6000}}},
        {"/api/v1/models": {"models": [LM_STUDIO]}},
        {"/api/ps": {"models": [{"name": "m:latest", "context_length": 6000}]}},
    ],
    ids=["vllm", "llama.cpp", "llama.cpp-props", "lm-studio", "ollama"],
)
def test_the_real_window_is_known_before_the_first_request(dus, pages):
    dus.server.pages |= pages
    assert dus.run("Go", model="custom/m").of("model.chosen")[0]["window"] == 6000
    assert dus.session.log.context.prompt.small


def test_ollama_is_asked_to_load_a_model_to_tell_its_window(dus):
    def load(request):
        assert (request.path, request.json) == ("/api/generate", {"model": "m"})
        ollama(dus, 4096)
        return Raw.json({"done": True})

    dus.server.pages["/api/ps"] = {"models": []}
    dus.server.script(load)
    ran = dus.run("Go", model="custom/m")
    assert ran.of("model.chosen")[0]["window"] == 4096
    assert "OLLAMA_CONTEXT_LENGTH" in ran.notices[0]


def test_ollama_never_gets_a_prompt_that_it_would_cut(dus):
    ollama(dus, 4096)
    dus.configure(models={"custom/m": {"contextWindow": 100_000}})
    report = dus.run("word " * 5000, model="custom/m").report
    assert (report.outcome, dus.server.requests) == ("error", [])
    assert "4,096" in report.reason
    ollama(dus, 64_000)  # restarted, as advised
    assert dus.run("Again").report.outcome == "done"


def test_results_cannot_creep_past_ollamas_window(dus):
    ollama(dus, 4096)
    for number in range(9):
        dus.write(f"{number}.txt", "some words here\n" * 150)
    dus.server.script(*(call("read_file", path=f"{number}.txt") for number in range(9)))
    assert dus.run("Go", model="custom/m").report.outcome == "error"
    assert max(len(request.body) for request in dus.server.requests) < 4096 * 4


def test_a_named_model_does_not_wait_for_a_list(dus, monkeypatch):
    monkeypatch.undo()
    over = threading.Event()
    dus.env["CUSTOM_BASE_URL"] = f"{dus.server.url}/v1"
    dus.server.pages["/v1/models"] = Raw(b"" for _ in iter(lambda: over.wait(200), True))
    try:
        assert dus.run("Go", model="custom/m").report.outcome == "done"
    finally:
        over.set()


@pytest.mark.parametrize("ending", ["", "/", "/v1/", "/v1/chat/completions", "/v1 \n"])
def test_an_address_works_as_people_paste_it(dus, ending):
    dus.env["CUSTOM_BASE_URL"] = f"127.0.0.1:{dus.server.server_port}{ending}"
    dus.server.otherwise = lambda request: "Hi" if request.path == "/v1/chat/completions" else refusal("No", 404)
    assert dus.run("Go", model="custom/m").report.text == "Hi"
