import subprocess

from hypothesis import given, settings
from hypothesis import strategies as st

from duscode._kernel.log import Header, Log
from duscode._kernel.redaction import RedactedStream, Redactor
from duscode.diffs import unified_diff
from duscode.messages import Note, Reply, Result, ToolCall, User
from duscode.views import printable

quick = settings(derandomize=True, max_examples=100, deadline=None, database=None)


@quick
@given(st.lists(st.sampled_from(["abab", "ab-secret", "ab", "-sec", "ret", "x", "🙂"])), st.lists(st.integers(1, 9)))
def test_a_stream_is_masked_as_the_whole_text_is(parts, sizes):
    redactor, text = Redactor(), "".join(parts)
    redactor.add(["abab-secret"])
    stream, rest, shown = RedactedStream(redactor), text, ""
    for size in sizes:
        shown, rest = shown + stream.feed(rest[:size]), rest[size:]
    assert shown + stream.feed(rest) + stream.finish() == redactor(text)


@quick
@given(st.lists(st.integers(0, 3), min_size=1, max_size=6), st.floats(0, 1))
def test_a_log_cut_anywhere_gives_a_history_that_providers_accept(tmp_path_factory, steps, share):
    path = tmp_path_factory.mktemp("log") / "a.jsonl"
    log = Log(path, Header(folder="/"), Redactor())
    log.append(User(text="Go"))
    for step, count in enumerate(steps):
        calls = [ToolCall(id=f"{step}-{n}", name="t", args={}) for n in range(count)]
        log.append(Reply(text="é\u2028", calls=calls))
        for call in reversed(calls):
            log.append(Note(text="n"))
            log.append(Result(text="r", call=call.id))
    log.close()
    head, _, body = path.read_bytes().partition(b"\n")
    path.write_bytes(head + b"\n" + (kept := body[: int(len(body) * share)]))

    log = Log.read(path, to_continue=True)
    assert len(log.entries) >= kept.count(b"\n")
    log.append(User(text="More"))
    log.close()

    messages = Log.read(path).context.messages
    assert messages == log.context.messages
    for at, message in enumerate(messages):
        if isinstance(message, Reply):
            assert [m.call for m in messages[at + 1 : at + 1 + len(message.calls)]] == [c.id for c in message.calls]


@settings(quick, max_examples=40)
@given(*[st.lists(st.sampled_from(["a\n", "b\n", "c\r\n", "\n", "d"]), max_size=25).map("".join)] * 2)
def test_git_can_apply_our_diffs(tmp_path_factory, before, after):
    file = tmp_path_factory.mktemp("diff") / "f"
    file.write_bytes(before.encode())
    if diff := unified_diff("f", before, after):
        subprocess.run(["git", "apply", "--whitespace=nowarn"], input=diff.encode(), cwd=file.parent, check=True)
    assert file.read_bytes() == after.encode()


@quick
@given(st.text(st.characters(max_codepoint=0xFF)))
def test_printable_text_holds_no_control_character(text):
    assert not [char for char in printable(text) if char not in "\n\t" and (char < " " or "\x7f" <= char <= "\x9f")]
