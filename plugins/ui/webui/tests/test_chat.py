import base64
import json
import shlex
import subprocess
import sys
import threading

from playwright.sync_api import expect

from duscode.testing import call
from tests.support import need
from tests.window import long_session, say, streamed

PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="


def edit(old, new):
    return call("edit_file", path="a.txt", old_text=old, new_text=new, reason="You asked")


def click(page, name, **options):
    page.get_by_role("button", name=name, **options).last.click()


def told(dus):
    return json.dumps(dus.server.requests[-1].json["messages"])


def test_a_task_with_an_approval_a_steer_and_an_undo(dus, visit):
    page = visit()
    dus.server.script(edit("one", "two"), "It is **two** now.")
    say(page, "Change a.txt")
    expect(page.locator(".asks .added")).to_have_text("+two")
    expect(page.locator(".asks")).to_contain_text("You asked")
    expect(page.locator(".asks > .title")).to_have_text("Needs youEdit a.txt")
    expect(page.locator("#sidebar")).to_contain_text("Needs you")
    say(page, "And be brief")
    say(page, "Something else", "Alt+Enter")
    expect(page.locator(".waiting")).to_contain_text("Queued for after this task")
    click(page, "Take it back")
    expect(page.locator(".box textarea")).to_have_value("Something else")
    expect(page.locator(".asks .primary")).to_be_enabled()
    page.keyboard.press("Alt+1")
    expect(page.locator(".reply strong")).to_have_text("two")
    expect(page.locator(".bubble").last).to_have_text("SteerAnd be brief")
    assert "And be brief" in told(dus)
    assert (dus.repo / "a.txt").read_text() == "two\n"

    click(page, "Undo last change")
    expect(page.locator(".asks .added")).to_have_text("+one")
    page.locator(".asks [data-option='1']").click()
    dus.wait_for(lambda: (dus.repo / "a.txt").read_text() == "one\n")


def test_a_rejection_carries_its_reason(dus, visit):
    page = visit()
    dus.server.script(edit("one", "two"), edit("one", "three"))
    say(page, "Change a.txt")
    page.locator(".own input").fill("Make it three")
    page.keyboard.press("Enter")
    expect(page.locator(".asks .added")).to_have_text("+three")
    assert "Make it three" in told(dus)
    click(page, "Reject")
    expect(page.locator(".call .tag")).to_have_text(["Rejected", "Rejected"])
    assert (dus.repo / "a.txt").read_text() == "one\n"


def test_the_repl_and_the_page_share_a_session_and_either_answers(dus, visit):
    dus.use("repl")
    page = visit()
    dus.server.script(edit("one", "two"), edit("two", "three"), "Both are done.")
    say(page, "Change it twice")
    expect(page.locator(".asks")).to_be_visible()

    def tmux(*words):
        command = [need("tmux"), "-S", dus.root / "tmux", *words]
        return subprocess.run(command, env=dus.env, cwd=dus.repo, capture_output=True, text=True, check=True).stdout

    def shows(text):
        dus.wait_for(lambda: text.replace(" ", "") in tmux("capture-pane", "-p").replace(" ", ""))

    tmux("new-session", "-d", "-y", "60", f"{shlex.quote(sys.executable)} -m duscode -c")
    try:
        shows("+two")
        click(page, "Approve", exact=True)
        shows("+three")
        expect(page.locator(".asks .added")).to_have_text("+three")
        shows("▌ ›")  # until then the REPL ignores keys that were meant for what it showed before
        tmux("send-keys", "y", "Enter")
        expect(page.locator(".reply")).to_have_text("Both are done.")
        expect(page.locator(".asks")).to_have_count(0)
        shows("Both are done.")
    finally:
        tmux("kill-session")
    assert (dus.repo / "a.txt").read_text() == "three\n"


def test_markup_in_a_reply_a_name_and_an_output_stays_text(dus, visit):
    tag, name = "<img src=x onerror=alert(1)><script>alert(1)</script>", "<img src=x onerror=alert(1)>.txt"
    dus.write(name, tag)
    dus.configure(mode="auto")
    page = visit()
    picture = f"![a picture]({dus.server.url}/leak.png)"
    answer = (
        f'{tag} {picture} [link](javascript:alert(1)) <kbd onclick=alert(1)>K</kbd>\n\n```"><img src=x>\n{tag}\n```'
    )
    dus.server.script(call("read_file", path=name), call("bash", command="cat ./*img*", reason=tag), answer)
    say(page, tag)
    expect(page.locator(".ending")).to_have_count(1)
    page.locator(".call summary").last.click()
    expect(page.locator(".call .output")).to_have_text(tag)
    expect(page.locator(".call summary code").first).to_have_text(name)
    expect(page.locator(".reply")).to_contain_text(tag)
    expect(page.locator("h1")).to_contain_text("<img")
    expect(page.locator(".reply a[href]")).to_have_text("a picture")
    assert page.locator("main img, body script, [onerror], [onclick]").count() == 0


def test_a_reload_or_a_broken_stream_misses_nothing(dus, visit):
    gates = threading.Event(), threading.Event()

    def pieces():
        yield "First.\n\nSec"
        gates[0].wait(60)
        yield "ond.\n\nThi"
        gates[1].wait(60)
        yield "rd."

    page = visit()
    dus.server.script(streamed(pieces()))
    say(page, "Count")
    expect(page.locator(".live p:visible")).to_have_text(["First.", "Sec"])
    page.add_init_script("""
        const real = fetch;
        window.fetch = (url, options) => {
          if (!url.startsWith("events")) return real(url, options);
          if (window.down) return Promise.reject(new Error());
          return real(url, { ...options, signal: (window.cable = new AbortController()).signal });
        };""")
    page.locator(".box textarea").fill("A draft")
    page.reload()
    expect(page.locator(".live p:visible")).to_have_text(["First.", "Sec"])
    expect(page.locator(".box textarea")).to_have_value("A draft")
    page.evaluate("() => { window.down = true; cable.abort(); }")
    expect(page.locator("#offline")).to_be_visible()
    gates[0].set()
    page.wait_for_timeout(200)
    page.evaluate("() => { window.down = false; }")
    expect(page.locator(".live p:visible")).to_have_text(["First.", "Second.", "Thi"])
    gates[1].set()
    expect(page.locator(".reply:not(.live) p")).to_have_text(["First.", "Second.", "Third."])
    assert "token" not in page.evaluate("JSON.stringify([localStorage, sessionStorage])")


def test_going_back_and_keeping_sessions(dus, visit):
    page = visit()
    bubbles = page.locator(".bubble")

    def choose(opener, entry):
        click(page, opener, exact=True)
        page.get_by_role("menuitem", name=entry).click()

    def settled(*replies):
        expect(page.locator(".reply:not(.live)")).to_have_text(list(replies))
        expect(page.locator(".busy")).to_have_count(0)

    dus.server.script("A", "B", "C", "D")
    say(page, "Apples")
    settled("A")
    say(page, "Pears")
    settled("A", "B")
    choose("More", "Regenerate")
    settled("A", "C")
    click(page, "Edit")
    page.locator("dialog textarea").fill("Plums")
    page.locator("dialog").get_by_role("button", name="Send").click()
    settled("A", "D")
    expect(bubbles).to_have_text(["Apples", "Plums"])
    click(page, "Rewind to before this")
    expect(bubbles).to_have_text(["Apples"])
    expect(page.locator(".box textarea")).to_have_value("Plums")

    with page.expect_download() as download:
        choose("This session", "Export as JSON")
    assert json.loads(download.value.path().read_text())["title"] == "Apples"
    choose("More", "Branch from here")
    expect(page.locator(".sessions .session")).to_have_count(2)
    choose("This session", "Pin")
    expect(page.locator(".sessions .session").first.locator(".i-pin")).to_be_visible()
    choose("This session", "Delete")
    click(page, "Delete", exact=True)
    expect(page.locator(".sessions .session")).to_have_count(1)
    page.get_by_role("searchbox").fill("quinces")
    expect(page.locator(".sessions")).to_contain_text("No session holds")
    page.get_by_role("searchbox").fill("appl")
    page.locator(".sessions .session").click()
    choose("More", "Truncate")
    expect(bubbles).to_have_count(0)


def test_the_message_box(dus, visit):
    dus.use("prompts", "compaction")
    page = visit()
    box = page.locator(".box textarea")
    for picker, entry, after in [("Mode:", "Plan", "Mode: Plan"), ("Model:", "other", "Model: other"),
                                 ("Reasoning depth:", "Low", "Reasoning depth: Low")]:  # fmt: skip
        click(page, picker)
        page.get_by_role("menuitemradio", name=entry).first.click()
        expect(page.get_by_role("button", name=after)).to_be_visible()
    say(page, "/help")
    expect(page.locator("dialog")).to_contain_text("Alt+Enter")
    page.keyboard.press("Escape")
    say(page, "/nonsense")
    expect(page.locator(".toast").last).to_contain_text("no command")
    expect(box).to_have_value("/nonsense")

    note = {"name": "note.txt", "mimeType": "text/plain", "buffer": "saved on Windows".encode("utf-16")}
    page.locator("input[type=file]").set_input_files([note])
    paste = """(box, bytes) => {
        const clipboardData = new DataTransfer();
        clipboardData.items.add(new File([new Uint8Array(bytes)], "shot.png", { type: "image/png" }));
        box.dispatchEvent(new ClipboardEvent("paste", { clipboardData }));
    }"""
    box.evaluate(paste, list(base64.b64decode(PNG)))
    expect(page.locator(".box .chip")).to_have_count(2)
    box.fill("Look at @a.t")
    expect(page.get_by_role("option")).to_contain_text(["a.txt"])
    box.press("Tab")
    expect(box).to_have_value("Look at @a.txt ")
    dus.server.script(call("ask_user", question="Which way?", options=["Left", "Right"]))
    box.press("Enter")
    expect(page.locator(".asks")).to_contain_text("Recommended")
    assert all(part in told(dus) for part in (PNG, "saved on Windows", "one"))
    assert dus.server.requests[-1].json["model"] == "other"
    click(page, "Stop")
    expect(page.locator(".ending")).to_contain_text("Stopped")
    expect(page.locator(".asks")).to_have_count(0)

    dus.server.otherwise = "A long reply. " * 400
    for count in (2, 3):
        say(page, "Go on")
        expect(page.locator(".ending")).to_have_count(count)
    dus.server.otherwise = "The brief."
    click(page, "Context:")
    expect(page.locator(".context")).to_contain_text("System prompt")
    click(page, "Start fresh with a summary")
    page.locator(".divider summary").click()
    expect(page.locator(".divider")).to_contain_text("The brief.")


def test_a_long_session_draws_its_end_and_fetches_the_rest_on_the_way_up(dus, visit):
    page = visit("--open", long_session(dus, 200))
    expect(page.locator(".reply").last).to_be_in_viewport()
    assert page.locator(".bubble").count() < 100
    while page.locator(".bubble").count() < 100:
        page.locator("#chat").evaluate("chat => { chat.scrollTop = 0; }")
        page.wait_for_timeout(50)
    expect(page.locator(".bubble")).to_have_text([f"Question {n}" for n in range(1, 200, 2)])


def test_a_long_reply_is_whole_though_only_what_shows_is_laid_out(dus, visit):
    page, texts = visit(), [f"Paragraph {n}" for n in range(1500)]
    dus.server.script("\n\n".join(texts))
    say(page, "Write")
    expect(page.locator(".ending")).to_have_count(1)
    for _ in ("as it streamed", "from the log"):
        paragraphs = page.locator(".reply p")
        expect(paragraphs.last).to_be_in_viewport()
        assert paragraphs.all_text_contents() == texts
        assert not paragraphs.nth(700).evaluate("node => node.checkVisibility({ contentVisibilityAuto: true })")
        page.reload()
    say(page, "/export --format markdown --output -")
    expect(page.locator(".result .deferred").last).to_be_in_viewport()
    assert "\n\n".join(texts) in page.locator(".result").text_content()
