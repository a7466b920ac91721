import json
import re
from decimal import Decimal

import anyio
import pytest
from genai_prices import Usage as TheirUsage
from genai_prices import calc_price
from hypothesis import given, settings
from hypothesis import strategies as st

from duscode.api import Args, Note, ProviderError, Tool, Usage, User, hook
from duscode.contracts import Prices
from duscode.testing import call, reply
from duscode_costs import lookup
from duscode_costs.prices import Rates
from duscode_costs.receipt import shown_amounts
from tests.wires import claude, point, recorded

PRICE = {"input": 1, "output": 10, "cacheRead": 0.1, "cacheWrite": 1.25}


@pytest.fixture(autouse=True)
def costs(dus):
    dus.use("costs", "files", "anthropic")
    dus.configure(prices={"scripted/*": PRICE})


def costing(cents, *parts, **usage):
    """A reply that costs so many cents."""
    answer = reply(*parts or ["Done."])
    answer.usage = Usage(**{"output": cents * 1000} | usage)
    return answer


def looks(count, cents):
    return [costing(cents, call("glob", pattern=f"*.{number}")) for number in range(count)]


class Helpers(Tool):
    """Runs workers side by side, and a summary."""

    name, description, args = "helpers", "", Args
    workers = 1

    @hook
    def tools(self):
        return self

    def effects(self, args, call):
        return []

    async def run(self, args, call):
        async def work():
            worker = await call.session.engine.open(call.session.folder, owner=call.session)
            await worker.run(User(text="Help"))
            await worker.close()

        async with anyio.create_task_group() as group:
            for _ in range(self.workers):
                group.start_soon(work)
        await call.session.models.complete("summary", "fast", "", [Note(text="Sum up")])
        return "Helped."


@pytest.mark.parametrize(
    ("vendor", "name"),
    [("anthropic", "claude-haiku-5-5"), ("openai", "gpt-6.2-sol"), ("google", "gemini-3.8-flash"), ("x-ai", "grok-4.7"),
     ("deepseek", "deepseek-flash"), ("openrouter", "anthropic/claude-sonnet-5.6")],
)  # fmt: skip
def test_the_sampled_schedule_prices_as_the_library_does(vendor, name):
    from datetime import UTC, datetime

    schedule = lookup.schedule(vendor, "", name)
    for start, table in schedule["periods"][:6]:
        for size in (5000, 199_999, 200_000, 200_001, 400_000):
            rates = next(Rates(*row[1:]) for row in reversed(schedule["tables"][table]) if row[0] < size)
            theirs = TheirUsage(input_tokens=size, output_tokens=700, cache_read_tokens=3000, cache_write_tokens=1000)
            moment = datetime.fromtimestamp(start + 1, UTC)
            expected = calc_price(theirs, name, provider_id=vendor, genai_request_timestamp=moment).total_price
            ours = rates.cost(Usage(input=size, output=700, cache_read=3000, cache_write=1000, reasoning=500))
            assert ours == pytest.approx(int(expected * 10**9), abs=4)


def test_a_vendors_price_is_looked_up_once_and_searches_are_billed(dus):
    point(dus, "anthropic", model="anthropic/claude-opus-4-1")
    dus.server.script(recorded("anthropic/web_search"))
    ran = dus.run("Go")
    theirs = TheirUsage(input_tokens=10423, output_tokens=341, web_searches=1)
    assert ran.report.cost_usd == float(calc_price(theirs, "claude-opus-4-1", provider_id="anthropic").total_price)
    assert len(list(dus.home.glob(".cache/duscode/prices/*.json"))) == 1


def test_an_unknown_price_is_never_zero(dus):
    point(dus, "anthropic", model="anthropic/unheard-of", budget=1)
    dus.server.script(claude("Done."))
    ran = dus.run("Go")
    assert (ran.report.outcome, ran.report.cost_usd) == ("done", None)
    assert dus.session.status["cost"] == "cost unknown"
    assert "budgets cannot count it" in ran.notices[0]
    assert dus.do(dus.session.service(Prices).cost, "anthropic/unheard-of", Usage(input=1)) is None
    assert len(list(dus.home.glob(".cache/duscode/prices/*.json"))) == 1
    for command in ("cost", "receipt"):
        output = dus.command(command)
        assert output["data"]["cost_usd"] is None
        assert "$" not in str(output["view"])


def test_unreported_usage_is_not_free(dus):
    point(dus, "anthropic", model="anthropic/m", prices={"anthropic/m": PRICE})
    dus.server.script(claude("Done.", input_tokens=0, output_tokens=0))
    assert dus.run("Go").report.cost_usd is None


def test_the_receipt_adds_up_by_activity_and_by_model(dus):
    dus.add(Helpers())
    dus.write("a", "a")
    dus.model.side = costing(6)
    ran = dus.run(
        "Go",
        costing(1, call("read_file", path="a"), call("grep", pattern="a"), call("glob", pattern="*")),
        costing(2, call("edit_file", path="a", old_text="x", new_text="b")),
        costing(3, call("edit_file", path="a", old_text="a", new_text="b")),
        ProviderError("Overloaded", "transient", retry_after=0, usage=Usage(output=4000)),
        costing(7, call("bash", command="cd sub && pytest")),
        costing(0, call("helpers"), input=1),
        costing(5),
        costing(1, input=110_000, cache_read=100_000),
    )
    data = dus.command("receipt")["data"]
    cents = {name: round(row["cost_usd"] * 100, 2) for name, row in data["activities"].items()}
    expected = {"reading": 0.33, "searching": 0.67, "editing": 2, "testing": 7, "retries": 7, "planning": 3}
    assert cents == expected | {"helpers": 11, "routing": 0}
    assert sum(row["nano"] for row in data["activities"].values()) == data["nano"] == 310_001_000
    assert ran.report.cost_usd == data["models"]["scripted/model"]["cost_usd"] == 0.310001
    assert data["cache_saved_usd"] == 0.09
    assert ran.of("view.shown")[-1]["view"]["title"] == "Cost: $0.3100"
    dus.reopen()
    dus.run("More", costing(1))
    assert dus.session.status["cost"] == "$0.3200"


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 10**10), min_size=1, max_size=8))
def test_shown_parts_add_up_to_the_shown_total(parts):
    def value(shown):
        return Decimal(0 if "<" in shown else re.sub("[$,]", "", shown))

    assert sum(map(value, shown_amounts(parts))) == value(shown_amounts([sum(parts)])[0])


def test_the_estimate_learns_from_the_project(dus):
    def estimate(cents):
        dus.session = dus.open()
        (notice,) = dus.run("Go", costing(cents, input=500)).notices
        return [float(amount) for amount in re.findall(r"\$([\d.]+)", notice)]

    assert estimate(300)[1] < 3
    low, high = [estimate(cents) for cents in (280, 320, 310, 290, 300)][-1]
    assert 2 < low < 3 < high < 4


def test_a_task_that_cannot_afford_its_first_request_costs_nothing(dus):
    dus.attended = False
    report = dus.run("Go", budget=0.000001).report
    assert (report.status, report.cost_usd, dus.model.requests) == (5, 0, [])


def test_a_budget_stops_before_the_money_is_spent(dus):
    dus.attended = False
    report = dus.run("Go", *looks(9, 2), budget="$0.064").report
    assert (report.status, report.cost_usd, len(dus.model.requests)) == (5, 0.06, 3)
    assert "--budget" in report.reason
    assert 2000 < dus.model.requests[-1].max_output <= 2400  # what was left


def test_a_budget_below_the_first_request_sends_nothing(dus):
    dus.attended = False
    assert dus.run("Go " * 100_000, budget=0.05).report.status == 5
    assert dus.model.requests == []


def test_a_budget_can_be_raised_for_the_task(dus):
    dus.answers += ["lots", "raise", "$0.20", "stop"]
    ran = dus.run("Go", *looks(20, 2), budget=0.04)
    assert (ran.report.status, ran.report.cost_usd) == (5, 0.2)
    assert len(ran.of("question.asked")) == 4


def test_a_reply_that_the_budget_cut_is_not_done(dus):
    dus.attended = False
    assert dus.run("Go", costing(2).model_copy(update={"cut": True}), budget=0.021).report.status == 5


def test_workers_count_towards_their_owner_and_ask_once(dus):
    dus.add(helpers := Helpers())
    helpers.workers, dus.default_answer = 3, "stop"
    ran = dus.run("Go", costing(1, call("helpers")), *looks(50, 1), budget=0.1)
    assert ran.report.status == 5
    assert 0.07 <= ran.report.cost_usd <= 0.12
    assert len(ran.of("question.asked")) == 1
    assert dus.command("cost")["data"]["cost_usd"] == ran.report.cost_usd


def test_the_days_budget_spans_sessions_and_a_raise_lasts_the_day(dus):
    dus.configure(dailyBudget=0.05)
    dus.run("Go", costing(5))
    dus.answers += ["stop", "raise"]
    for status in (5, 0, 0):
        dus.session = dus.open()
        assert dus.run("Go").report.status == status
    assert [event["type"] for event in dus.events].count("question.asked") == 2


def test_the_report_follows_the_ledger_whatever_its_cache_says(dus):
    def reported():
        return round(dus.command("cost")["data"]["cost_usd"] * 100)

    for count in range(1, 4):
        dus.run("Go", costing(1))
        assert reported() == reported() == count
    (ledger,), (cache,) = dus.home.glob(".local/share/duscode/costs/*.jsonl"), dus.home.glob(".cache/duscode/costs/*")
    whole = ledger.read_bytes()
    for content, cents in (
        (whole + whole[:-9], 5),
        (whole + whole, 6),
        (whole.replace(b'"nano":1', b'"nano":2') * 2, 12),
        (whole, 3),
    ):
        ledger.write_bytes(content)
        assert reported() == cents
    cache.write_text("[")
    assert reported() == 3


def test_the_report_survives_a_torn_line(dus):
    dus.run("Go", costing(1))
    (ledger,) = dus.home.glob(".local/share/duscode/costs/*.jsonl")
    (ledger.parent / "2001-01-01.jsonl").write_bytes(ledger.read_bytes())
    ledger.write_bytes(ledger.read_bytes() + b'\n{"version":1,"mod\xff')
    dus.session = dus.open(dus.home)
    dus.run("Go", costing(2), model="scripted/other")
    data = json.loads(dus.cli("cost", "--json").stdout)
    assert [(row["day"], row["cost_usd"]) for row in data["days"]] == [(ledger.stem, 0.03)]
    assert [row["project"] for row in data["projects"]] == [str(dus.home), str(dus.repo)]
    assert [(row["model"], row["cost_usd"]) for row in data["models"]] == [
        ("scripted/other", 0.02),
        ("scripted/model", 0.01),
    ]
    assert dus.command("cost --here")["data"]["cost_usd"] == 0.02


@pytest.mark.parametrize("amount", ["-1", "nan", "inf", "1,5", "five"])
def test_a_budget_that_is_no_amount_is_refused(dus, amount):
    with pytest.raises(Exception, match="budget"):
        dus.run("Go", budget=amount)


def test_a_summary_is_not_cut_to_fit_a_budget(dus):
    class Summing:
        @hook
        async def before_step(self, task):
            await task.session.models.complete("summary", "fast", "", [Note(text="Sum up")], max_output=3000)

    dus.add(Summing())
    dus.attended = False
    assert dus.run("Go", budget=0.02).report.status == 5
    assert dus.model.requests == []


def test_a_rewind_gives_no_money_back(dus):
    dus.run("Go", costing(3))
    dus.do(dus.session.log.append, Note(text="From the start"), parent=0)
    dus.reopen()
    assert dus.session.status["cost"] == "$0.0300"
    dus.run("Again", costing(1))
    assert dus.session.status["cost"] == "$0.0400"
