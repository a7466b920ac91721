import pytest
from playwright.sync_api import expect

from tests.support import need
from tests.window import address, chromium, start_daemon

expect.set_options(timeout=30_000)
PLUGINS = "daemon webui desktop manage chat models files shell dialogue modes guards audit steering history undo costs"


@pytest.fixture(scope="module")
def browser():
    with chromium(need("chromium")) as browser:
        yield browser


@pytest.fixture
def scene(dus):
    dus.use(*PLUGINS.split())
    dus.configure(model="custom/scripted", retries=0, steering="steer")
    dus.server.pages["/v1/models"] = {"data": [{"id": "scripted"}, {"id": "other"}]}
    dus.write("a.txt", "one\n")
    dus.commit()
    return dus


@pytest.fixture
def visit(scene, browser):
    """Opens the page. The test fails if a script throws, or if anything is fetched from elsewhere."""
    faults, contexts = [], []

    def visit(*flags, model="scripted", **options):
        if not contexts:
            start_daemon(scene)
        contexts.append(browser.new_context(**options))
        page, url = contexts[-1].new_page(), address(scene, *flags)
        own = (url.partition("#")[0], "data:", "blob:")
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("request", lambda request: request.url.startswith(own) or faults.append(request.url))
        page.goto(url)
        expect(page.get_by_role("button", name=f"Model: {model}")).to_be_visible()
        return page

    yield visit
    for context in contexts:
        context.close()
    assert faults == []
