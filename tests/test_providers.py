"""The providers together, with every plugin installed."""

import json
import re
import sys

import pytest
from anthropic.types.message_create_params import MessageCreateParamsStreaming
from google.genai import types
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

from duscode.api import Usage
from duscode.testing import call, reply
from tests.wires import KEY, claude, gemini, gpt, misfit, point, recorded

WIRES = {
    "anthropic/claude-sonnet-5-6": ("anthropic/thinking_tool_call", claude("Done.")),
    "openai/gpt-6.2-sol": ("responses/openai_commentary_tool_call", gpt("Done.")),
    "gemini/gemini-3.8-flash": ("gemini/tool_call_signature", gemini("Done.")),
    "openrouter/a/b": ("chat/openrouter_reasoning_details_tool_call", "Done."),
}
PROVIDERS = ("anthropic", "openai", "xai", "gemini", "deepseek", "openrouter", "custom")


def test_a_session_changes_provider_and_each_gets_only_its_own_reasoning(dus):
    dus.use("chat", "responses", "anthropic", "gemini", "files")
    point(dus, *PROVIDERS)
    for model, (recording, ending) in WIRES.items():
        dus.server.script(recorded(recording), ending)
        assert dus.run("Go", model=model).report.outcome == "done"
    for model, (_, ending) in WIRES.items():
        dus.server.script(ending)
        assert dus.run("Go on", model=model).report.outcome == "done"
    last = dus.server.requests[-4:]
    replies = [entry for entry in dus.session.log.branch() if entry.kind == "reply" and entry.calls]
    blobs = [max(re.findall(r"[\w+/=-]+", json.dumps(reply.opaque)), key=len).encode() for reply in replies]
    assert [[blob in request.body for blob in blobs] for request in last] == [
        [a == b for a in range(4)] for b in range(4)
    ]
    assert misfit(last[0].json, MessageCreateParamsStreaming) is None
    assert misfit(last[1].json, ResponseCreateParamsStreaming) is None
    contents = [types.Content.model_validate_json(json.dumps(content)) for content in last[2].json["contents"]]
    assert [bool(p.thought_signature) for content in contents for p in content.parts if p.function_call] == [True] * 4


def test_every_providers_key_is_masked_and_withheld(dus):
    dus.use("*")
    names = [f"{name.upper()}_API_KEY" for name in (*PROVIDERS, "google")]
    dus.env |= {name: f"{KEY}-{number}" for number, name in enumerate(names)}
    dus.write("notes.txt", " ".join(dus.env[name] for name in names))
    ran = dus.run("Go", call("read_file", path="notes.txt"), model="scripted/model")
    assert ran.calls[0]["status"] == "ok"
    assert KEY not in f"{dus.events}{dus.session.process_env}"


@pytest.mark.parametrize(("window", "limit"), [(16_000, 5000), (200_000, 12_000)])
@pytest.mark.parametrize("model", [*list(WIRES)[:3], "custom/m"])
def test_the_fixed_prompt_is_small(dus, model, window, limit):
    dus.use("*")
    point(dus, model.partition("/")[0], models={model: {"contextWindow": window}})
    dus.configure(prices={"*": {"input": 1, "output": 1}})
    dus.server.otherwise = WIRES.get(model, ["Done."])[-1]
    dus.run("Hello", model=model)
    body = dus.server.requests[0].json
    system = body.get("system") or body.get("instructions") or body.get("systemInstruction") or body["messages"][0]
    assert len(json.dumps([system, body["tools"]], separators=(",", ":"), ensure_ascii=False).encode()) < limit


def test_a_run_is_priced_without_loading_the_price_library(dus):
    dus.use("*")
    point(dus, "anthropic")
    dus.server.otherwise = claude("Done.", input_tokens=1000, cache_read_input_tokens=9000)
    for _ in ("cold", "warm"):
        done = dus.cli("run", "--json", "Add a flag", env=dus.env | {"PYTHONPROFILEIMPORTTIME": "1"})
        assert 0 < json.loads(done.stdout.splitlines()[-1])["cost_usd"] < 0.01
        assert "duscode_costs" in done.stderr
        assert "genai_prices" not in done.stderr


@pytest.mark.parametrize(("broken_before", "models"), [(False, ["small", "model"]), (True, ["small"])])
def test_only_a_failure_of_the_tasks_own_escalates_and_the_journal_says_why(dus, broken_before, models):
    dus.use("*")
    dus.model.tiers = {"fast": "small", "standard": "model", "strong": "large"}
    dus.configure(checks=[f"{sys.executable} -B -m unittest"], mode="auto", lsp=False)
    dus.write("words.py", f"WORD = {'wrong' if broken_before else 'right'!r}\nOTHER = 1\n")
    test = "class Words(unittest.TestCase):\n    def test_word(self):\n        self.assertEqual(words.WORD, 'right')\n"
    dus.write("test_words.py", f"import unittest\n\nimport words\n\n{test}")
    dus.commit()
    change = {"old_text": "1", "new_text": "2"} if broken_before else {"old_text": "right", "new_text": "wrong"}
    mend = call("edit_file", path="words.py", old_text="wrong", new_text="right")
    ran = dus.run("Fix the typo", call("edit_file", path="words.py", **change), "Done.", mend)
    assert [event["model"].removeprefix("scripted/") for event in ran.of("model.chosen")] == models
    journal = "".join(path.read_text() for path in dus.repo.glob(".duscode/journal/**/*.md"))
    assert all(event["reason"] in journal for event in ran.of("model.chosen"))


def test_a_workers_cost_is_on_its_owners_receipt(dus):
    dus.use("*")
    dus.configure(prices={"*": {"input": 0, "output": 1000}}, mode="auto")
    steps = [reply(step) for step in (call("workers", tasks=[{"task": "Look around"}]), "Found it.", "Done.")]
    ran = dus.run("Go", *(step.model_copy(update={"usage": Usage(output=10)}) for step in steps))
    assert "Found it." in ran.calls[0]["text"]
    assert ran.report.cost_usd == dus.command("cost")["data"]["cost_usd"] == 0.03
    assert dus.command("receipt")["data"]["activities"]["helpers"]["cost_usd"] == 0.02
