"""Sessions that outlive their clients, and the daemon itself."""

import json
import re
import threading

import psutil

from duscode.testing import call


def test_an_approval_waits_for_whoever_attaches_later(dus, daemon):
    watcher, first = daemon.client(), daemon.client()
    watcher.request("engine/watch")
    session = first.open(attended=True)["session"]
    dus.server.script(call("write_file", path="a.txt", content="a"))
    first.request("session/send", session=session, text="write it")
    seen = first.until("task.started")["seq"]
    first.close()
    assert "a.txt" in watcher.until("session.changed", state="needs_you")["detail"]

    second, third = daemon.client(), daemon.client()
    opened = second.open(resume=session, after=seen)
    assert not opened["missed"] and [event["seq"] for event in second.events][-1] == opened["seq"]
    third.open(resume=session[:6])
    answer = {"session": session, "id": opened["questions"][0]["id"]}
    assert second.request("session/answer", **answer, option="approve")
    assert not third.request("session/answer", **answer, option="reject")
    assert third.until("task.ended")["files"] == ["a.txt"]
    watcher.until("session.changed", state="done")
    assert [event["state"] for event in watcher.events] == ["working", "needs_you", "working", "done"]


def test_two_processes_never_write_one_session(dus, daemon):
    dus.server.script(gate := daemon.gate("Done."))
    dus.spawn("run", "work")
    assert gate.reached.wait(60)
    done = dus.cli("send", "-c", "me too")
    assert done.returncode == 1 and "open in another dus" in done.stderr


def test_bad_lines_get_errors_and_the_connection_lives(daemon):
    client = daemon.client()
    lines = [b"not json", b"[1]", b'{"id": 1}', b'{"id": 1, "method": "session/open", "params": 3}', b"\xff\xfe"]
    lines.append(b'{"id": 1, "method": "daemon/stop", "params": {"x": 1}}')
    codes = []
    for line in lines:
        client.socket.sendall(line + b"\r\n\n")
        codes.append(client.read()["error"]["code"])
    assert codes == [-32700, -32600, -32601, -32602, -32700, -32602]
    assert client.request("daemon/status")["sessions"] == []


def test_a_client_that_falls_far_behind_is_dropped_and_its_task_finishes(dus, daemon):
    watcher, stalled = daemon.client(), daemon.client()
    watcher.request("engine/watch")
    dus.server.script("é" * 1_900_000)  # six bytes each on the socket
    stalled.post("session/send", session=stalled.open()["session"], text="talk")
    watcher.until("session.changed", outcome="done")
    watcher.until("session.changed", open=False)


def test_fifty_sessions_with_clients_that_stall_and_vanish(dus, daemon):
    together = threading.Barrier(50, timeout=90)

    def model(request):
        name = re.search(r"job-\d+", request.body.decode())[0]
        if any(message["role"] == "tool" for message in request.json["messages"]):
            return f"{name} " * 20_000  # more than a socket holds
        together.wait()  # so all fifty really work at once
        return call("bash", command=f"echo {name} $OWN > result")

    dus.server.otherwise = model
    watcher, clients = daemon.client(), {}
    watcher.request("engine/watch")
    for number in range(50):
        client, folder = daemon.client(), dus.write(f"{number}/x").parent
        env = dus.env | {"OWN": str(number)}
        session = client.open(folder=str(folder), env=env, settings={"mode": "auto"})["session"]
        client.request("session/send", session=session, text=f"job-{number}")
        clients[number] = session, client
        if number % 3 == 0:
            client.close()
    for session, _ in clients.values():
        assert watcher.until("session.changed", session=session, state="done")["outcome"] == "done"
    for number, (session, client) in clients.items():
        assert (dus.repo / f"{number}/result").read_text() == f"job-{number} {number}\n"
        log = (dus.home / f".local/share/duscode/sessions/{session}.jsonl").read_text()
        assert set(re.findall(r"job-\d+", log)) == {f"job-{number}"}
        if number % 3:
            client.until("task.ended")
            assert {event["session"] for event in client.events} == {session}
            streamed = "".join(event["text"] for event in client.events if event["type"] == "text.streamed")
            assert streamed == f"job-{number} " * 20_000


def test_kill_9_leaves_every_session_resumable(dus, daemon):
    client, gate = daemon.client(), daemon.gate("Never.")
    steps = {
        "question.asked": call("ask_user", question="Which?"),
        "call.started": call("bash", command="echo $$ > pid; exec sleep 100"),
        "model.chosen": gate,
    }
    sessions = []
    for event, step in steps.items():
        dus.server.script(step)
        sessions.append(session := client.open(attended=True, settings={"mode": "auto"})["session"])
        client.request("session/send", session=session, text=f"task {session}")
        client.until(event, session=session)
        client.request("session/send", session=session, text=f"queued {session}", intent="queue")
    assert gate.reached.wait(60)
    left = psutil.Process(int(dus.wait_for(lambda: (dus.repo / "pid").exists() and (dus.repo / "pid").read_text())))
    daemon.process.kill()
    daemon.process.wait()
    assert "No daemon" in dus.cli("send", "hello").stderr

    daemon.start()  # on the stale socket
    for session in sessions:
        client = daemon.client()
        assert [one["text"] for one in client.open(resume=session, attended=True)["waiting"]] == [f"queued {session}"]
        client.request("session/send", session=session, text="go on")
        while [event["type"] for event in client.events].count("task.ended") < 2:
            client.read()
        messages = dus.server.requests[-1].json["messages"]
        calls = [one["id"] for message in messages for one in message.get("tool_calls") or ()]
        assert calls == [message["tool_call_id"] for message in messages if message["role"] == "tool"]
        assert [json.dumps(messages).count(f"{kind} {session}") for kind in ("task", "queued")] == [1, 1]
    assert not left.is_running() or left.status() == psutil.STATUS_ZOMBIE
