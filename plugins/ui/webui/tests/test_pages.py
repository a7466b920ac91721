import json
import runpy
from pathlib import Path

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from duscode.testing import Server, call
from tests.window import say

KEY = "sk-test-0123456789abcdef"


def go(page, name, tab=None):
    page.locator(".links").get_by_role("button", name=name).click()
    if tab:
        page.locator(".tabs").get_by_role("button", name=tab, exact=True).click()
        expect(page.locator(".tabs [aria-current]")).to_have_text(tab)


def submit(page, opener, **fields):
    page.get_by_role("button", name=opener).click()
    for name, value in fields.items():
        page.locator(f"dialog [name={name}]").fill(value)
    page.locator("dialog .primary").click()


def config(dus):
    return json.loads((dus.home / ".duscode/config.json").read_text())


def test_a_provider_is_added_and_its_key_is_never_shown(dus, visit, request):
    request.addfinalizer((lab := Server()).close)
    lab.pages["/v1/models"] = {"data": [{"id": "small"}]}
    page = visit()
    go(page, "Settings")
    submit(page, "Add a provider", name="lab", key=KEY, url=f"{lab.url}/v1")
    page.locator(".row", has_text="lab/small").get_by_role("button", name="Make default").dispatch_event("click")
    dus.wait_for(lambda: config(dus)["model"] == "lab/small")
    page.reload()
    go(page, "Settings", "All settings")
    shown = page.get_by_label("Providers", exact=True).input_value()
    assert lab.url in shown
    assert KEY not in shown + page.content()
    page.keyboard.press("Escape")
    say(page, "Hello")
    expect(page.locator(".reply")).to_have_text("Done.")
    assert lab.requests[-1].headers["authorization"] == f"Bearer {KEY}"


def test_a_claim_is_released(dus, visit):
    dus.use("team")
    page = visit()
    dus.server.script(call("claim", paths=["a.txt"], reason="Mine"), call("bash", command="touch b", reason="Wait"))
    say(page, "Claim it")
    expect(page.locator(".asks")).to_be_visible()
    go(page, "Team")
    page.get_by_role("button", name="Release a.txt").click()
    expect(page.get_by_role("button", name="Release a.txt")).to_have_count(0)
    assert [one["claims"] for one in json.loads(dus.cli("team", "--json").stdout)["sessions"]] == [[]]


def test_settings_and_schedules_are_saved(dus, visit):
    dus.use("schedules", "memory", "judgement", "mcp")
    page = visit()

    def enter(label, text):
        page.get_by_label(label, exact=True).fill(text)
        page.keyboard.press("Tab")

    go(page, "Settings", "All settings")
    enter("Daemon: Idle minutes", "3")  # the page knows nothing of this setting
    dus.wait_for(lambda: config(dus).get("daemon") == {"idleMinutes": 3})
    enter("Max turns", "-4")
    expect(page.locator(".toast[data-level=error]")).to_contain_text("maxTurns")
    page.locator(".toast[data-level=error] button").click()
    go(page, "Settings", "Tools")
    page.get_by_role("switch", name="grep").click()
    dus.wait_for(lambda: config(dus).get("tools") == {"grep": False})
    go(page, "Settings", "Habits")
    page.get_by_role("switch", name="flaky").click()
    dus.wait_for(lambda: config(dus).get("judgement", {}).get("flaky") is False)
    for tab, opener, fields, shown in [
        ("Permissions", "Add a rule", {"rule": "bash(make test)"}, "bash(make test)"),
        ("Memory", "Add a memory", {"text": "Don't use tabs"}, "Don't use tabs"),
        ("MCP", "Add a server", {"name": "broken", "target": "false --now"}, "false --now"),
    ]:
        go(page, "Settings", tab)
        submit(page, opener, **fields)
        expect(page.locator("#page .row", has_text=shown)).to_be_visible()
    if page.locator("dialog").count():  # what adding the server had to say
        page.keyboard.press("Escape")
    go(page, "Schedules")
    submit(page, "Schedule a task", prompt="Tidy up", when="whenever")
    expect(page.locator("dialog [role=alert]")).to_contain_text("whenever")
    page.locator("dialog [name=when]").fill("09:00")
    page.keyboard.press("Enter")
    expect(page.locator("#page .row")).to_contain_text("Tidy up")


def test_the_theme_and_matugens_colours_apply_live(dus, visit):
    def paint(colour):
        dus.write(
            "../home/.duscode/colours.json", json.dumps({"colors": {"surface": {"light": "#fefefe", "dark": colour}}})
        )

    paint("#102030")
    page = visit()
    go(page, "Settings", "Window")
    page.get_by_label("Theme").select_option("dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(16, 32, 48)")
    dus.write("../home/.duscode/colours.json", "")
    expect(page.locator("body")).to_have_css("background-color", "rgb(23, 22, 28)")
    paint("#302010")
    expect(page.locator("body")).to_have_css("background-color", "rgb(48, 32, 16)")
    assert json.loads((dus.home / ".duscode/window.json").read_text())["theme"] == "dark"
    assert "theme" not in config(dus)


def test_axe_finds_nothing_serious_and_a_phone_does_not_scroll_sideways(dus, visit):
    dus.use("team", "journal", "schedules", "compaction", "verify")
    page, found = visit(), []

    def check(where, *schemes):
        for scheme in schemes or ["light"]:
            page.emulate_media(color_scheme=scheme)
            for fault in Axe().run(page).response["violations"]:
                if fault["impact"] in ("serious", "critical"):
                    found.append((where, scheme, fault["id"], [node["html"][:120] for node in fault["nodes"][:3]]))

    check("home")
    change = call("edit_file", path="a.txt", old_text="one", new_text="two", reason="Asked")
    answer = "- [x] done[^1]\n\n| a |\n|--:|\n| <mark>1</mark> |\n\n```python\nf('x', 1)  # why\n```\n\n[^1]: A note"
    dus.server.script(change, answer)
    say(page, "Change it")
    expect(page.locator(".asks")).to_be_visible()
    check("approval", "light", "dark")
    expect(page.locator(".asks .primary")).to_be_enabled()
    page.keyboard.press("Alt+1")
    expect(page.locator(".ending")).to_have_count(1)
    check("chat", "light", "dark")
    for name, tab in [("Team", None), ("Activity", None), ("Journal", None), ("Cost", None),
                      ("Settings", "Providers"), ("Settings", "Budgets")]:  # fmt: skip
        go(page, name, tab)
        expect(page.locator("#page .group").first).to_be_visible()
        check(tab or name)
    assert found == []
    page.set_viewport_size({"width": 360, "height": 700})
    for scroller in ("#page", "#chat"):
        assert page.locator(scroller).evaluate("node => node.scrollWidth <= 360 && node.clientWidth > 340")
        page.keyboard.press("Escape")


def test_the_catalogue_is_current():
    script = runpy.run_path(str(Path(__file__).parent.parent / "catalogue.py"))
    stored = (script["PAGE"] / "locales/en.json").read_text("utf-8")
    assert stored == script["catalogue"](), "run: python plugins/ui/webui/catalogue.py"


def test_a_translation_is_used(visit):
    page = visit(locale="de-DE")
    page.route("**/locales.json", lambda route: route.fulfill(json=["en", "de"]))
    page.route("**/locales/de.json", lambda route: route.fulfill(json={"New session": "Neue Sitzung"}))
    page.reload()
    expect(page.locator("h1")).to_have_text("Neue Sitzung")
    expect(page.locator(".links")).to_contain_text("Settings")
