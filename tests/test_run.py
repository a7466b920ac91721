"""`dus run` as scripts meet it, with every plugin installed."""

import json
import os
import random
import resource
import signal
import subprocess
import threading

import pytest

from duscode.testing import Raw, call


@pytest.fixture(autouse=True)
def everything(dus):
    dus.use("*")


def last_history(dus):
    """The last request's messages, checked as a strict provider checks them."""
    messages, waiting = dus.server.requests[-1].json["messages"], []
    for message in messages:
        if message["role"] == "tool":
            assert message["tool_call_id"] == waiting.pop(0)
        else:
            assert not waiting
            waiting = [tool_call["id"] for tool_call in message.get("tool_calls", ())]
    assert not waiting
    return json.dumps(messages)


def test_the_answer_goes_to_stdout_and_progress_to_stderr(dus):
    dus.write("a.txt", "hello")
    dus.server.script(call("read_file", path="a.txt"), "It says \x1b[2Jhello.")
    done = dus.cli("run", "What does a.txt say?")
    assert (done.returncode, done.stdout) == (0, "It says \\x1b[2Jhello.\n")
    assert "read_file a.txt" in done.stderr
    assert "custom/default" in done.stderr


def test_by_default_a_change_is_refused_and_says_what_would_allow_it(dus):
    dus.server.script(call("write_file", path="a.txt", content="x"), call("bash", command="touch b.txt"))
    done = dus.cli("run", "Write")
    assert done.returncode == 4
    assert "To allow it, add --" in done.stderr
    assert not list(dus.repo.glob("*.txt"))


def test_instructions_reach_the_model(dus):
    dus.write("AGENTS.md", "Indent with tabs.")
    dus.write("DUSCODE.md", "Never touch gen/.")
    dus.server.script("Noted.")
    dus.cli("run", "Hello")
    assert 0 < last_history(dus).index("Indent with tabs.") < last_history(dus).index("Never touch gen/.")


def test_with_no_model_it_says_how_to_set_one_up(dus):
    done = dus.cli("run", "--json", "Hello")
    report = json.loads(done.stdout.splitlines()[-1])
    assert (done.returncode, report["type"], report["outcome"]) == (2, "task.ended", "error")
    assert "CUSTOM_BASE_URL" in dus.cli("run", "Hello").stderr


def test_a_running_local_server_is_found(dus):
    dus.server.pages["/v1/models"] = {"data": [{"id": "tiny"}]}
    dus.env["DUSCODE_LOCAL_SERVERS"] = dus.env.pop("CUSTOM_BASE_URL")
    assert dus.cli("run", "Hello").returncode == 0
    assert dus.server.requests[0].json["model"] == "tiny"


@pytest.mark.parametrize(
    "words", [[], ["--mode", "bold", "Hi"], ["--nonsense", "Hi"], ["-c", "Hi"], ["-s", "zz", "Hi"]]
)
def test_wrong_usage_is_status_2(dus, words):
    dus.server.script("Never asked.")
    done = dus.cli("run", *words)
    assert (done.returncode, done.stdout, dus.server.requests) == (2, "", [])
    assert done.stderr.startswith("dus: ")


def test_a_provider_error_is_status_1(dus):
    dus.server.script(Raw.json({"error": {"message": "Incorrect API key provided"}}, 401))
    done = dus.cli("run", "Hello")
    assert done.returncode == 1
    assert "Incorrect API key" in done.stderr


def test_piped_input_is_the_prompt_or_stands_beside_it(dus):
    dus.server.script("One.", "Two.")
    dus.cli("run", "-", input="from the pipe")
    assert "from the pipe" in last_history(dus)
    dus.cli("run", "Explain this", input="a traceback")
    assert "Explain this" in last_history(dus) and "a traceback" in last_history(dus)


def test_an_open_stdin_that_stays_silent_is_not_waited_for(dus):
    dus.server.script("Hello.")
    assert dus.spawn("run", "Hi", stdin=subprocess.PIPE).wait(60) == 0


def test_sessions_continue_by_folder_and_by_id(dus):
    dus.server.script("One.", "Two.")
    first = json.loads(dus.cli("run", "--json", "apple").stdout.splitlines()[-1])["session"]
    dus.cli("run", "banana")
    dus.cli("run", "-c", "more")
    assert "banana" in last_history(dus) and "apple" not in last_history(dus)
    dus.cli("run", "-s", first[:6], "more")
    assert "apple" in last_history(dus) and "banana" not in last_history(dus)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_no_finished_step_is_lost_to_a_signal_at_any_moment(dus, ending):
    chance, reached = random.Random(ending), threading.Semaphore(0)

    def step(request):
        reached.release()
        return call("bash", command=f"echo step-$((1000 + {len(dus.server.requests)}))")

    for round in range(3):
        dus.server.otherwise, reached = step, threading.Semaphore(0)
        process = dus.spawn("run", "--mode", "auto", "Count", *["-c"] * bool(round), stderr=subprocess.DEVNULL)
        for _ in range(chance.randint(2, 6)):
            assert reached.acquire(timeout=60)
        threading.Event().wait(chance.random() / 200)
        process.send_signal(ending)
        assert process.wait(60) == (130 if ending == signal.SIGINT else -ending)
        finished = [m["content"] for m in dus.server.requests[-1].json["messages"] if m["role"] == "tool"]
        dus.server.otherwise = "Done."
        assert dus.cli("run", "-c", "Go on").returncode == 0
        history = last_history(dus)
        assert finished and all(json.dumps(text) in history for text in finished)


def test_a_full_disk_loses_no_finished_step_and_tears_no_file(dus):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (60_000, 60_000))

    dus.env["DUSCODE_PLUGINS"] = "chat,files,shell,modes,guards,headless"
    notes = dus.write("notes.txt", "x" * 59_990 + "\nend\n")
    dus.server.script(call("edit_file", path="notes.txt", old_text="end", new_text="e" * 99))
    dus.server.otherwise = lambda _: call("bash", command=f"printf 'step-%09000d.' {len(dus.server.requests)}")
    done = dus.cli("run", "--mode", "auto", "Fill", preexec_fn=limit_file_size)
    assert done.returncode == 1
    assert "Make room" in done.stderr
    assert notes.read_text().endswith("x\nend\n")
    assert not [name for name in os.listdir(dus.repo) if name.endswith(".tmp")]
    finished = [m["content"] for m in dus.server.requests[-1].json["messages"] if m["role"] == "tool"]
    dus.server.otherwise = "Done."
    assert dus.cli("run", "-c", "Go on").returncode == 0
    assert len(finished) > 2 and all(json.dumps(text) in last_history(dus) for text in finished)


def test_endless_input_is_refused_in_a_line(dus):
    dus.server.script("Never asked.")
    with open("/dev/zero") as endless:
        done = dus.cli("run", "Explain", stdin=endless)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1) and "64 MiB" in done.stderr


def test_an_answer_that_cannot_be_written_is_no_success(dus):
    dus.server.script("Hello.")
    with open("/dev/full", "w") as full:
        assert dus.cli("run", "Hi", stdout=full).returncode in (1, 130)


@pytest.mark.parametrize("moment", ["piped input", "retry wait"])
def test_ctrl_c_still_ends_the_json_with_its_report(dus, moment):
    dus.server.otherwise = Raw.json({"error": {"message": "Busy"}}, 429, retry_after="30")
    process = dus.spawn("run", "--json", "-", stdin=subprocess.PIPE)
    process.stdin.write("x" * 200_000)  # more than a pipe holds, so it is being read when this returns
    process.stdin.flush()
    if moment == "retry wait":
        process.stdin.close()
        assert any('"request.retried"' in line for line in process.stdout)
    process.send_signal(signal.SIGINT)
    report = json.loads(process.stdout.readlines()[-1])
    assert (process.wait(60), report["type"], report["outcome"]) == (130, "task.ended", "stopped")


def test_a_failed_reply_is_told_once_with_its_cause(dus):
    dus.server.script("", "Hello", Raw.json({"error": {"message": "No such key"}}, 401))
    assert dus.cli("run", "-m", "custom/m", "Hi").stderr.count("reply was empty") == 1
    [line] = dus.cli("run", "-m", "custom/m", "Hi").stderr.splitlines()
    assert "No such key" in line
