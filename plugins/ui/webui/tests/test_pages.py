import json
import re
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


def submit(place, opener, **fields):
    place.get_by_role("button", name=opener).click()
    page = getattr(place, "page", place)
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


def test_a_local_server_needs_no_key_and_a_provider_has_its_switches(dus, visit):
    dus.use("anthropic")
    dus.env |= {"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": f"{dus.server.url}/claude"}
    page = visit()
    go(page, "Settings")
    expect(page.get_by_role("button", name="Forget")).to_have_count(0)  # nothing is saved yet
    submit(page, "Add a provider", name="lab", url=f"{dus.server.url}/v1")
    page.get_by_role("button", name="Forget").click()
    page.locator("dialog .primary").click()
    dus.wait_for(lambda: "providers" not in config(dus))
    expect(page.get_by_role("switch", name="Web search of")).to_have_count(1)
    page.get_by_role("switch", name="Web search of anthropic").dispatch_event("click")
    dus.wait_for(lambda: config(dus).get("providers") == {"anthropic": {"webSearch": True}})


def test_a_model_gets_limits_and_is_switched_off_and_on_without_hiding_the_others(dus, visit):
    dus.configure(models={"custom/scripted": {"reasoning": ["low", "high"]}})
    page = visit()
    go(page, "Settings")
    other = page.locator(".row", has_text="custom/other")
    for enabled in (False, None):
        switch = other.get_by_role("switch").element_handle()
        switch.click()
        switch.wait_for_element_state("hidden")  # the page is drawn again
        assert config(dus)["models"]["custom/other"].get("enabled") is enabled
    submit(other, "Limits", contextWindow="9000")
    expect(other).to_contain_text("9,000 tokens")
    expect(page.locator("dialog")).to_have_count(0)
    page.keyboard.press("Escape")
    page.get_by_role("button", name="Model:").click()
    expect(page.get_by_role("menuitemradio")).to_contain_text(["custom/scripted", "custom/other"])
    page.keyboard.press("Escape")
    for depth, shown in [("High", "High"), ("Automatic", "Reasoning")]:
        page.get_by_role("button", name="Reasoning depth:").click()
        expect(page.locator("[role=menuitemradio] b")).to_have_text(["Automatic", "Low", "High"])
        page.get_by_role("menuitemradio", name=depth).click()
        expect(page.get_by_role("button", name=f"Reasoning depth: {shown}")).to_be_visible()


def test_a_project_is_trusted_and_worked_on_in_a_worktree(dus, visit):
    dus.use("worktrees", "team")
    dus.write(".duscode/config.json", '{"mode": "auto"}')
    dus.commit()
    page = visit()
    page.get_by_role("button", name="Review", exact=True).click()
    page.locator(".asks").get_by_role("button", name="Trust").click()
    expect(page.get_by_role("button", name="Mode: Auto")).to_be_visible()
    expect(page.get_by_role("button", name="Review", exact=True)).to_have_count(0)
    page.get_by_role("button", name="Work in a new worktree").click()
    expect(page.locator(".place")).to_contain_text("dus/session-")
    dus.server.script(call("write_file", path="b.txt", content="new", reason="Asked"))
    say(page, "Add billing")
    expect(page.locator(".ending")).to_have_count(1)
    expect(page.locator(".place")).to_contain_text("repodus/add-billing-")
    expect(page.locator("#sidebar h2")).to_have_text(["repo"])
    page.get_by_role("button", name="New session", exact=True).click()
    expect(page.locator(".place")).to_have_text("repomain")
    go(page, "Team")
    page.locator("#page").get_by_role("button", name="Merge into main").dispatch_event("click")
    page.locator(".asks .primary").click()
    dus.wait_for((dus.repo / "b.txt").exists)


def test_the_first_message_sets_a_model_up_and_an_unknown_cost_is_not_zero(dus, visit):
    url = dus.env.pop("CUSTOM_BASE_URL")
    dus.configure(model=None)
    page = visit(model="No model")
    say(page, "Hello")
    page.locator(".asks").get_by_role("button", name="custom").click()
    expect(page.locator(".asks")).to_contain_text("base URL")
    page.locator(".own input").fill(url)
    page.keyboard.press("Enter")
    page.locator(".asks").get_by_role("button", name="No", exact=True).click()
    page.locator(".asks").get_by_role("button", name="custom/other").click()
    expect(page.locator(".ending")).to_have_count(1)
    assert [(sent.json["model"], b"Hello" in sent.body) for sent in dus.server.requests] == [("other", True)]
    go(page, "Cost")
    expect(page.locator(".figure").first).to_have_text("Spentunknown")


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
    expect(page.locator(".card", has_text="Proof of Work").locator(".tag[data-tone=warn]")).to_have_text("unverified")
    check("chat", "light", "dark")
    for name, tab in [("Team", None), ("Activity", None), ("Journal", None), ("Cost", None),
                      ("Settings", "Providers"), ("Settings", "Budgets")]:  # fmt: skip
        go(page, name, tab)
        expect(page.locator("#page .group").first).to_be_visible()
        check(tab or name)
    for where, opening in {
        "keys": lambda: page.keyboard.press("Control+/"),
        "a form": lambda: (go(page, "Schedules"), page.get_by_role("button", name="Schedule a task").click()),
        "a menu": lambda: page.get_by_role("button", name="This session").click(),
        "a question": lambda: (
            page.get_by_role("button", name="This session").click(),
            page.get_by_role("menuitem", name="Delete").click(),
        ),
        "a result": lambda: (
            page.get_by_role("button", name="This session").click(),
            page.get_by_role("menuitem", name="Show all changes").click(),
        ),
    }.items():
        opening()
        expect(page.locator("[role=menu]" if where == "a menu" else "dialog")).to_be_visible()
        check(where)
        page.keyboard.press("Escape")
        expect(page.locator("dialog, .popover")).to_have_count(0)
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


def test_the_doctors_lines_show_on_the_tab_of_their_topic(dus, visit):
    dus.use("web", "sandbox")
    dus.configure(sandbox="off")
    page = visit()
    go(page, "Settings", "Permissions")
    expect(page.locator(".row", has_text="No protection")).to_contain_text("switched off")
    go(page, "Settings", "Tools")
    missing = page.locator(".group", has_text="Missing, and why")
    expect(missing.locator(".row")).to_have_text(re.compile("^Web search"))
