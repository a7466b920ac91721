"""Each wire against a real server and a real model, with a window of 4,096 tokens."""

import pytest

from duscode.api import Route, hook
from duscode.testing import call
from tests.support import real_model

pytestmark = [pytest.mark.realmodel, pytest.mark.timeout(900)]


@pytest.fixture(scope="module")
def url():
    with real_model(4096) as url:
        yield url


@pytest.mark.parametrize("wire", ["chat", "responses", "anthropic"])
def test_a_tool_call_and_an_answer_from_its_result(dus, url, wire):
    dus.use(wire, "files")
    others = dict.fromkeys(("write_file", "edit_file", "glob", "grep"), False)  # they only add waiting
    endpoint = {"wire": wire, "baseUrl": f"{url}/v1"}
    dus.configure(model="real/m", providers={"real": endpoint}, tools=others, maxOutput=60, maxTurns=2)
    dus.write("a.txt", "The password is marmalade.\n")
    for _ in range(10):  # a model this small does not get it right every time
        dus.session = dus.open()
        ran = dus.run("Use the read_file tool to read the file a.txt, and tell me the password in it.")
        if ran.calls and "marmalade" in ran.report.text.lower():
            assert ran.report.usage.input > ran.report.usage.cache_read > 0
            return
    pytest.fail(f"The model never answered from the file: {ran.events}")


class ScriptedSummaries:
    """The real model would take minutes over one."""

    @hook
    def route(self, tier):
        return Route("scripted/model") if tier else None


def test_an_overflow_is_learned_from_and_the_task_runs_in_the_small_window(dus, url):
    dus.use("*")
    dus.add(ScriptedSummaries())
    endpoint = {"baseUrl": f"{url}/v1", "local": False}  # so that only the refusal can tell the window
    dus.configure(providers={"custom": endpoint}, maxOutput=12, maxTurns=1, routing=False)
    dus.write("numbers.txt", "".join(f"{number * 7919}\n" for number in range(900)))
    dus.run("Read numbers.txt", call("read_file", path="numbers.txt"), "I read it.", model="scripted/model")
    start = len(dus.events)
    dus.request("session/configure", settings={"model": "custom/m"})
    dus.send("Say hello.")
    dus.wait_for(lambda: any(event["type"] == "task.ended" for event in dus.events[start:]), 800)
    refused, answered, *_ = (event for event in dus.events[start:] if event["type"] == "step.ended")
    assert "4096" in refused["error"]
    assert 0 < answered["usage"]["input"] < 4096
    assert dus.do(dus.open().models.get, "custom/m").window == 4096
    dus.configure(providers={"custom": endpoint | {"local": True}})
    next(dus.home.glob(".cache/duscode/models/*.json")).unlink()
    assert dus.do(dus.open().models.get, "custom/m").window == 4096  # the server also tells when it is asked
