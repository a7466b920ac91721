from pathlib import Path

import anyio
import psutil
import pytest

from duscode.api import Finding, Route, Service, hook
from duscode.contracts import Prices
from duscode.testing import call


@pytest.fixture
def dus(dus):
    dus.use("files", "shell", "modes", "guards", "worktrees", "workers")
    dus.configure(mode="auto")
    dus.write("a.txt", "one\n2\n3\n4\nfive\n")
    dus.commit()
    dus.scripts = {}

    def by_request(request):
        steps = dus.scripts.get(next(m.text for m in reversed(request.messages) if m.kind == "user"))
        step = steps.pop(0) if steps else "Done."
        return step(request) if callable(step) else step

    dus.model.otherwise = by_request
    return dus


def delegate(dus, kind, *scripts, settings=(), **part):
    dus.scripts |= {f"part {n}": list(script) for n, script in enumerate(scripts)}
    tasks = [{"task": f"part {n}", "kind": kind, **part} for n in range(len(scripts))]
    ran = dus.run("Go", call("workers", tasks=tasks), **dict(settings))
    return ran, ran.calls[-1]["data"].get("workers")


def results_of(dus, task):
    last = [r for r in dus.model.requests if any(m.kind == "user" and m.text == task for m in r.messages)][-1]
    return [message for message in last.messages if message.kind == "result"]


def write(path, content):
    return call("write_file", path=path, content=content)


class Priced:
    @hook
    def services(self):
        return Service(Prices, lambda session: self)

    def cost(self, model, usage):
        return usage.input / 1e5


def test_workers_run_side_by_side_with_their_own_context(dus):
    arrived = []

    async def meet(request):
        arrived.append(request)
        while len(arrived) < 3:
            await anyio.sleep(0.005)
        return "It is in a.txt"

    ran, _ = delegate(dus, "explore", [meet], [meet], [meet])
    assert ran.calls[0]["text"].count("It is in a.txt") == 3
    assert sorted(m.text for r in arrived for m in r.messages if m.kind == "user") == ["part 0", "part 1", "part 2"]
    assert "workers" not in repr(arrived[0].tools)


def test_the_tasks_usage_includes_its_workers(dus):
    ran, workers = delegate(dus, "explore", [call("read_file", path="a.txt")], [])
    own = sum(event["usage"]["input"] + event["usage"]["output"] for event in ran.of("step.ended"))
    assert ran.report.usage.input + ran.report.usage.output - own == sum(one["tokens"] for one in workers) > 0


def test_a_reading_worker_changes_nothing_even_in_auto(dus):
    delegate(dus, "explore", [call("read_file", path="a.txt"), write("x", ""), call("bash", command="touch y")])
    assert [result.status for result in results_of(dus, "part 0")] == ["ok", "denied", "denied"]
    assert dus.git("status", "--porcelain") == ""


def test_a_writing_worker_starts_from_uncommitted_files_and_merges_into_them(dus):
    dus.write("a.txt", "ONE\n2\n3\n4\nfive\n")
    edit = call("edit_file", path="a.txt", old_text="five", new_text="FIVE")
    _, (first, second, idle) = delegate(dus, "build", [edit], [write("new/b.txt", "b\n")], [])
    assert (first["files"], first["added"], idle["folder"]) == (["a.txt"], 1, "")
    assert not (dus.repo / "new").exists()
    dus.write("a.txt", "UNO\n2\n3\n4\nfive\n")
    dus.reopen()
    ran = dus.run("Merge", *(call("merge_worker", worker=one["name"]) for one in (first, second)), mode="auto")
    assert "+FIVE" in ran.of("approval.asked")[0]["body"][0]["text"]
    assert ran.report.files == ["a.txt", "new/b.txt"]
    assert (dus.repo / "a.txt").read_text() == "UNO\n2\n3\n4\nFIVE\n"
    assert dus.git("status", "--porcelain") == " M a.txt\n?? new/\n"
    assert dus.git("branch", "--format=%(refname:short)") == "main\n"


def test_a_conflict_is_marked_and_the_workers_side_kept(dus):
    _, (worker,) = delegate(dus, "build", [call("edit_file", path="a.txt", old_text="one", new_text="eins")])
    dus.write("a.txt", "uno\n2\n3\n4\nfive\n")
    assert dus.command(f"workers merge {worker['name']}")["data"]["conflicts"] == ["a.txt"]
    assert {"uno", "eins", "======="} <= set((dus.repo / "a.txt").read_text().split("\n"))
    assert Path(worker["folder"]).exists()


def test_a_worker_cannot_write_into_its_sessions_folder(dus):
    delegate(dus, "build", [write(str(dus.repo / "x"), "")])
    assert results_of(dus, "part 0")[0].status == "denied"


def test_approvals_reach_the_user_and_name_the_worker(dus):
    dus.answers.append("reject")
    ran, (worker,) = delegate(dus, "build", [write("x", "")], settings={"mode": "ask"})
    assert worker["name"] in str(ran.of("approval.asked")[0]["body"])
    assert worker["files"] == []


def test_a_refusal_in_a_worker_is_the_tasks(dus):
    dus.attended = False
    assert delegate(dus, "build", [write("x", "")], settings={"mode": "ask"})[0].report.status == 4


def test_plan_mode_has_no_writing_workers_and_binds_running_ones(dus):
    def switch(request):
        dus.session.configure(mode="plan")
        return write("x", "")

    delegate(dus, "build", [switch])
    assert results_of(dus, "part 0")[0].status == "denied"
    assert "Plan mode" in delegate(dus, "build", [])[0].calls[0]["text"]


def test_tier_and_budget_are_the_workers_own(dus):
    class Tiers:
        @hook
        def route(self, tier):
            return Route(f"scripted/{tier}") if tier else None

    dus.add(Tiers())
    dus.add(Priced())
    ran, (worker,) = delegate(dus, "explore", [call("glob", pattern="*")] * 5, tier="strong", budget=1e-6)
    assert (worker["model"], worker["outcome"], ran.report.outcome) == ("scripted/strong", "limit", "done")
    assert [request.model.id for request in dus.model.requests].count("scripted/strong") == 1
    assert worker["cost_usd"] > 0


def test_stop_ends_workers_and_their_processes_and_keeps_their_work(dus):
    pid = dus.root / "pid"
    dus.scripts["part"] = [write("x", "half"), call("bash", command=f"echo $$ > {pid}; exec sleep 100")]
    dus.send("Go", call("workers", tasks=[{"task": "part", "kind": "build"}]))
    number = int(dus.wait_for(lambda: pid.exists() and pid.read_text()))
    dus.request("session/stop")
    assert not psutil.pid_exists(number)
    assert list(dus.engine.sessions) == [dus.session.id]
    (worker,) = dus.command("workers")["data"]
    assert (worker["outcome"], Path(worker["folder"], "x").read_text()) == ("stopped", "half")


def test_attempts_rank_by_checks_then_size_then_cost(dus):
    class Gate:
        @hook
        def before_finish(self, task):
            if task.files:
                right = "right" in (task.session.folder / "x").read_text()
                return Finding(title="check", status="passed" if right else "failed", proves=True)
            return None

    dus.add(Gate())
    dus.add(Priced())
    ways = {
        "wrong": [write("x", "wrong\n")],
        "long": [write("x", "right\nand more\n")],
        "dear": [call("glob", pattern="*"), write("x", "right!\n")],
        "best": [write("x", "right\n")],
        "idle": [],
    }
    dus.scripts |= {f"Fix it\n\nTake this approach: {way}": script for way, script in ways.items()}
    ranked = dus.command("attempts " + " ".join(f"--approach {way}" for way in ways) + " Fix it")["data"]
    assert [one["task"].split()[-1] for one in ranked] == ["best", "dear", "long", "wrong", "idle"]
    dus.command(f"workers merge {ranked[0]['name']}")
    assert (dus.repo / "x").read_text() == "right\n"
    assert len(dus.git("worktree", "list").splitlines()) == 1


def test_kinds_come_from_markdown_and_only_narrow(dus):
    header = "---\r\nname: historian\r\ndescription: Knows: history\r\ntools: Read, Bash(git log:*)\r\nmodel: haiku\r\n"
    dus.write(".claude/agents/h.md", f"\ufeff{header}color: blue\r\n---\r\nSpeak of commits.\r\n")
    steps = [call("bash", command="git log -1"), call("bash", command="cat a.txt"), call("grep", pattern="one")]
    delegate(dus, "historian", steps)
    assert [result.status for result in results_of(dus, "part 0")] == ["ok", "denied", "error"]
    assert any("Speak of commits." in request.system for request in dus.model.requests)
    assert "historian: Knows: history" in dus.call("describe_tools", query="workers").text


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("---\nname: x\n", "no closing"),
        ("---\rbudget: lots\r---\r", "must be a number"),
        ("", "empty"),
        ("---\ntool: Read\n---\n", "Did you mean 'tools'"),
        ("---\ntier: huge\n---\n", "fast, standard or strong"),
        ("---\nname: x\n---\n".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_faulty_kind_is_left_out_and_named(dus, text, problem):
    dus.write(".duscode/workers/x.md", text)
    data = dus.command("workers kinds")["data"]
    assert [kind["name"] for kind in data["kinds"]] == ["explore", "build"]
    assert problem in data["problems"][0]
