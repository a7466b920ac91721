import pytest

from duscode.api import Continue, Finding, ProviderError, Service, Usage, hook
from duscode.contracts import Index
from duscode.testing import reply
from tests.wires import point


@pytest.fixture(autouse=True)
def routing(dus):
    dus.use("routing", "chat", "anthropic")
    dus.model.tiers = {"fast": "small", "standard": "model", "strong": "large"}


def used(dus):
    return [request.model.name for request in dus.model.requests]


class Gate:
    def __init__(self, *statuses):
        self.statuses = list(statuses)

    @hook
    def before_finish(self):
        return [Finding(title="pytest", status=self.statuses.pop(0)), Continue("Fix it")] if self.statuses else None


@pytest.mark.parametrize(
    ("text", "model"),
    [
        ("Where is the session cookie set?", "small"),
        ("Fix the typo in README.md", "small"),
        ("Which port does the server use?", "small"),
        ("Why does the login test fail?", "model"),
        ("Can you add a --verbose flag?", "model"),
        ("Fix the typo and then add paging", "model"),
        ("Add a test for security/headers.py", "model"),
        ("Change the port from 80 to 8080", "model"),
        ("Füge eine Option hinzu", "model"),
        ("Fix the deadlock in the worker pool", "large"),
        ("Migrate the storage layer from SQLite to Postgres", "large"),
        ("Add these:\n" + "".join(f"{n}. a part\n" for n in range(6)), "large"),
    ],
)
def test_the_request_decides_with_no_further_model_call(dus, text, model):
    (chosen,) = dus.run(text).of("model.chosen")
    assert used(dus) == [model]
    assert "tier, as " in chosen["reason"]


def test_the_index_tells_how_far_a_change_reaches(dus):
    class Hub:
        @hook
        def services(self):
            return Service(Index, lambda session: self)

        async def rank(self, request, limit):
            return ["core.py"]

        async def dependents(self, path):
            return [f"{number}.py" for number in range(40)]

    dus.add(Hub())
    assert "40 files depend on core.py" in dus.run("Rename the Field class").of("model.chosen")[0]["reason"]
    assert used(dus) == ["large"]


def test_a_named_model_always_wins(dus):
    dus.add(Gate("failed", "failed", "failed"))
    dus.run("Fix the deadlock", model="scripted/small")
    assert dus.do(dus.session.models.for_tier, "strong").name == "small"
    dus.reopen()
    dus.run("Fix the other deadlock")
    assert set(used(dus)) == {"small"}
    dus.run("Fix the last deadlock", model="auto")
    assert used(dus)[-1] == "large"


def test_a_tier_can_be_named_and_routing_switched_off(dus):
    dus.run("Where is it?", model="strong")
    dus.run("Where is it?", model="auto", routing=False)
    assert used(dus) == ["large", "model"]


def test_a_follow_up_and_a_long_conversation_keep_their_model(dus):
    dus.run("Fix the deadlock")
    dus.run("Yes, go ahead", reply("Done.").model_copy(update={"usage": Usage(input=50_000)}))
    dus.run("Where is the lock?")
    assert used(dus) == ["large"] * 3


def test_real_failures_escalate(dus):
    dus.add(Gate("failed", "failed", "failed"))
    ran = dus.run("Fix the typo")
    assert used(dus) == ["small", "model", "model", "large"]
    assert "checks failed 2 times (pytest)" in ran.of("model.chosen")[-1]["reason"]


def test_failures_that_are_not_the_tasks_do_not(dus):
    dus.add(Gate("noted", "unknown", "noted", "unknown"))
    dus.run("Fix the typo")
    assert used(dus) == ["small"] * 5


def test_never_to_a_provider_that_is_not_set_up_or_a_disabled_model(dus):
    dus.configure(routing={"strong": "anthropic/claude-opus-5-6"}, models={"scripted/large": {"enabled": False}})
    dus.configure(providers={"anthropic": {"proxy": dus.server.url}})  # so that nothing could leave
    dus.add(Gate("failed", "failed", "failed"))
    ran = dus.run("Fix the deadlock")
    assert used(dus) == ["model"] * 4
    assert "anthropic is not set up" in ran.notices[0]


def test_the_users_tiers_may_span_providers(dus):
    point(dus, "custom", routing={"fast": "custom/tiny"})
    dus.run("Where is it?")
    dus.run("Add a flag")
    assert (dus.server.requests[0].json["model"], used(dus)) == ("tiny", ["model"])


def test_a_worker_stays_with_its_owners_named_model(dus):
    dus.run("Go", model="scripted/private")
    worker = dus.do(dus.engine.open, dus.repo, settings={"model": "fast"}, owner=dus.session)
    assert dus.do(worker.models.for_tier, "fast").name == "private"


def test_a_tier_that_the_key_cannot_reach_gives_way(dus):
    assert dus.run("Where is it?", ProviderError("No such model", http_status=404)).report.outcome == "done"
    assert used(dus) == ["small", "model"]


def test_a_tier_that_the_provider_does_not_list_is_skipped(dus):
    point(dus, "anthropic", model="anthropic")
    dus.server.pages["/v1/models?limit=1000"] = {"data": [{"id": "claude-sonnet-5-6"}]}
    dus.do(dus.session.models.provider("anthropic").models)
    dus.session = dus.open()
    assert dus.do(dus.session.models.for_tier, "fast").name == "claude-sonnet-5-6"
