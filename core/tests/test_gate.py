from itertools import permutations

import pytest

from core.tests.kit import acting, plugin
from duscode.api import Allow, Answer, Confirm, Deny, Offer
from duscode.testing import call


def ruling(verdict):
    return plugin(permission_rules=lambda: lambda effect, call: verdict)


@pytest.mark.parametrize("verdicts", [*permutations([Allow("a"), Confirm("c"), Deny("d")], 3)])
def test_deny_wins_in_any_order(dus, verdicts):
    dus.add(acting(ran := []))
    for verdict in verdicts:
        dus.add(ruling(verdict))
    assert dus.call("act").status == "denied"
    assert ran == []


@pytest.mark.parametrize(
    ("verdicts", "asks"), [([], 1), ([None], 1), ([Allow("a"), Confirm("c")], 1), ([Allow("a"), None], 0)]
)
def test_silence_and_confirm_ask(dus, verdicts, asks):
    dus.add(acting(ran := []))
    for verdict in verdicts:
        dus.add(ruling(verdict))
    assert len(dus.run("Go", call("act")).of("approval.asked")) == asks
    assert len(ran) == 1


def test_a_rejection_runs_nothing_and_carries_the_comment(dus):
    dus.add(acting(ran := []))
    dus.answers.append(Answer(option="reject", text="Use the staging server"))
    dus.run("Go", call("act"))
    assert ran == []
    assert "Use the staging server" in dus.model.told


def test_with_nobody_to_ask_the_call_is_refused_with_what_would_allow_it(dus):
    dus.attended = False
    dus.add(acting(ran := []))
    dus.add(plugin(before_approval=lambda: Offer("Always", "", print, "--always")))
    done = dus.run("Go", call("act"))
    assert ran == []
    assert done.calls[0]["data"] == {"hints": ["--always"]}
    assert (done.report.outcome, done.report.status) == ("refused", 4)


def test_an_offer_approves_and_is_accepted(dus):
    dus.add(acting(ran := []))
    dus.add(plugin(before_approval=lambda: Offer("Always", "", lambda: ran.append("saved"))))
    dus.answers.append("Always")
    dus.run("Go", call("act", word="ran"))
    assert ran == ["saved", "ran"]


@pytest.mark.parametrize("broken", [lambda: lambda *_: 1 / 0, lambda: lambda *_: "yes", lambda: 1 / 0])
def test_a_broken_rule_refuses_the_call(dus, broken):
    dus.expect_crashes = True
    dus.add(acting(ran := []))
    dus.add(ruling(Allow("a")))
    dus.add(plugin(permission_rules=broken))
    assert dus.call("act").status in ("denied", "error")
    assert ran == []


def test_stop_withdraws_a_waiting_approval(dus):
    dus.default_answer = None
    dus.add(acting(ran := []))
    dus.send("Go", call("act"))
    asked = dus.wait_for("approval.asked")
    dus.request("session/stop")
    assert dus.request("session/answer", id=asked["id"], option="approve") is False
    assert ran == []
