import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from duscode.api import Deny, Read, User, hook
from duscode_prompts.finding import ranked

PNG = b"\x89PNG\r\n\x1a\n" + b"\0" * 20


def message(dus, text):
    dus.run(text)
    return [message for message in dus.model.requests[-1].messages if isinstance(message, User)][-1]


def attached(dus, text):
    return {attachment.name: attachment.text for attachment in message(dus, text).attachments}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("See @a.py, and (@a.py).", {"a.py": "one\ntwo\nthree\n"}),
        ("@a.py's end", {"a.py": "one\ntwo\nthree\n"}),
        ("@a.py:2-3 @./a.py#L1", {"a.py:2-3": "two\nthree\n", "a.py:1": "one\n"}),
        ('@"my docs/é.md"!', {"my docs/é.md": "é\n"}),
        (r"@my\ docs/é.md", {"my docs/é.md": "é\n"}),
        ('@"my docs"', {"my docs/": "my docs/é.md"}),
        ("mail me@a.py, @someone, `@a.py` and\n```\n@a.py\n```", {}),
    ],
)
def test_a_mention_attaches_what_it_names(dus, text, expected):
    dus.write("a.py", "\ufeffone\r\ntwo\r\nthree\r\n")
    dus.write("my docs/é.md", "é\n")

    assert attached(dus, text) == expected


@pytest.mark.parametrize("text", ["'{}'", "Look at {escaped}.", "file://{quoted}", '@"shot 1.png"'])
def test_an_image_comes_by_its_path_however_it_was_dropped(dus, text):
    path = str(dus.write("shot 1.png", PNG))
    text = text.format(path, escaped=path.replace(" ", r"\ "), quoted=path.replace(" ", "%20"))

    assert [image.media_type for image in message(dus, text).images] == ["image/png"]


def test_what_cannot_or_may_not_be_attached_is_named_and_the_message_goes(dus):
    class Denying:
        @hook
        def permission_rules(self):
            return lambda effect, call: Deny("a rule says no") if effect == Read(dus.repo / "private.txt") else None

    dus.add(Denying())
    dus.write(".env", "KEY=1")
    dus.write("private.txt", "private")
    dus.write("blob.bin", b"\0\1")
    dus.write("huge.png", PNG + b"\0" * 4_000_000)
    (dus.home / "diary").write_text("dear")
    (dus.repo / "alias.txt").symlink_to(".env")
    (dus.repo / "out.txt").symlink_to(dus.home / "diary")
    os.mkfifo(dus.repo / "pipe")

    ran = dus.run("@.env @alias.txt @out.txt @private.txt @blob.bin @huge.png @pipe @gone.py @~/diary")

    reasons = ["secrets", "secrets", "leaves the project", "rule says no", "neither", "Scale it", "ordinary", "no such"]
    assert all(reason in notice for reason, notice in zip(reasons, ran.notices, strict=True))
    assert ran.of("message.added")[0]["attachments"] == [str(dus.home / "diary")]


def test_a_worker_s_message_attaches_nothing(dus):
    (dus.home / "diary").write_text("dear diary")
    worker = dus.do(dus.engine.open, dus.repo, owner=dus.session)
    dus.do(worker.run, User(text="Read @~/diary"))

    assert "dear diary" not in dus.model.told


def test_completion_is_fuzzy_and_leaves_out_ignored_and_secret_files(dus):
    for name in ("src/main.py", "src/domain/remainder.py", "my notes.md", "build/main.o", ".env"):
        dus.write(name)
    dus.write(".gitignore", "build/\n")

    def offered(word):
        return [option["id"] for option in dus.request("session/complete", word=word)]

    assert offered("@main")[0] == "@src/main.py"
    assert offered("@sdr") == ["@src/domain/remainder.py"]
    assert offered("@src/") == ["@src/domain/", "@src/main.py", "@src/domain/remainder.py"]
    assert offered("@notes") == ['@"my notes.md"']
    assert offered("@.env") == offered("@main.o") == offered("main") == []
    assert offered("@../re") == ["@../repo/"]


@settings(derandomize=True, max_examples=100, database=None)
@given(st.text(min_size=1, max_size=12).filter(lambda name: not name.endswith("/")))
def test_any_name_typed_in_full_is_found_first(name):
    assert ranked([f"{name}x", f"x/{name}", name], name)[0] == name
