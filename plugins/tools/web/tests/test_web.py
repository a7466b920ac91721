import gzip
from itertools import repeat

import pytest

from duscode.api import Allow, Reach, hook
from duscode.testing import Raw, Server, call
from duscode_web import MATERIAL


class AllowAll:
    def __init__(self):
        self.seen = []

    @hook
    def permission_rules(self):
        return lambda effect, call: self.seen.append(effect) or Allow("anything goes")


@pytest.fixture(autouse=True)
def rules(dus):
    dus.use("web")
    dus.add(rules := AllowAll())
    return rules


def page(body, kind="text/html", status=200, **headers):
    return Raw([body], status, {"Content-Type": kind, **headers})


def test_a_page_becomes_markdown_marked_as_material(dus):
    html = "<script>evil()</script><h1>Café</h1><a href='/b'>Next</a><img alt=dot src='data:image/png;base64,AAAA'>"
    dus.server.pages["/a"] = page(
        gzip.compress(html.encode("latin-1")), "text/html; charset=latin-1", **{"Content-Encoding": "gzip"}
    )
    text = dus.call("web_fetch", url=f"{dus.server.url}/a").text
    assert text.startswith(f"{MATERIAL}\n# Café\n\n[Next]({dus.server.url}/b)")
    assert "evil" not in text and "AAAA" not in text


def test_pages_of_a_long_text_join_up(dus):
    dus.server.pages["/a"] = page((whole := "".join(f"línea {n}\n" for n in range(9000))).encode(), "text/plain")
    text, offset = "", 0
    while "continue at offset" in (piece := dus.call("web_fetch", url=f"{dus.server.url}/a", offset=offset).text):
        piece, _, more = piece.removeprefix(f"{MATERIAL}\n").rpartition("\n")
        text, offset = text + piece, int(more.split()[-1][:-2])
        dus.server.pages.clear()
    assert text + piece.removeprefix(f"{MATERIAL}\n") == whole


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "127.1", "2130706433"])
def test_a_private_address_asks_however_it_is_spelt_and_whatever_rules_allow(dus, host):
    dus.attended = False
    dus.server.pages["/a"] = page(b"inside")
    assert dus.call("web_fetch", url=f"http://{host}:{dus.server.server_port}/a").status == "refused"


def test_each_redirects_host_passes_the_gate(dus, rules):
    other = Server()
    other.pages["/b"] = page(b"elsewhere")
    dus.server.pages["/a"] = page(b"", status=302, Location=f"{other.url}/b")
    dus.answers += ["approve", "reject"]
    ran = dus.run("Go", *[call("web_fetch", url=f"{dus.server.url}/a")] * 2)
    other.close()
    assert [ended["status"] for ended in ran.calls] == ["rejected", "ok"]
    assert Reach("127.0.0.1", other.server_port) in rules.seen


@pytest.mark.parametrize(
    ("response", "said"),
    [
        (Raw(repeat(b"x" * 2**20)), "over 10 MiB"),
        (page(b"", status=302, Location="/a"), "redirects more than"),
        (page(b"", status=302, Location="file:///a"), "Only http and https"),
        (page(b"", status=404), "404 Not Found"),
        (page(gzip.compress(gzip.compress(b"a")), **{"Content-Encoding": "gzip, gzip"}), "packed as"),
        (page(b"a\0b", "application/zip"), "not text"),
    ],
)
def test_what_cannot_be_fetched_says_why(dus, response, said):
    dus.server.pages["/a"] = response
    result = dus.call("web_fetch", url=f"{dus.server.url}/a")
    assert result.status == "error" and said in result.text


def test_search_is_not_offered_without_a_service(dus):
    dus.run("Go")
    assert "web_fetch" in repr(dus.model.requests[0].tools)
    assert "web_search" not in repr(dus.model.requests[0].tools)


@pytest.mark.parametrize(
    ("service", "path", "answer"),
    [
        ("searxng", "/search?q=a%26b&format=json", {"results": [{"title": "T", "url": "u", "content": "It's so"}]}),
        (
            "brave",
            "/search?q=a%26b",
            {"web": {"results": [{"title": "T", "url": "u", "description": "It&#x27;s <strong>so</strong>"}]}},
        ),
    ],
)
def test_search_services(dus, service, path, answer):
    dus.configure(search={"service": service, "url": dus.server.url})
    dus.server.pages[path] = answer
    assert dus.call("web_search", query="a&b").text == f"{MATERIAL}\n\nT\nu\nIt's so"


@pytest.mark.parametrize(
    ("head", "encoding", "kind"),
    [
        ("<meta charset=shift_jis>", "shift_jis", "text/html"),
        ('<meta http-equiv="Content-Type" content="text/html; charset=EUC-JP">', "euc_jp", "text/html"),
        ("<meta charset=shift_jis>", "utf-8", "text/html; charset=utf-8"),
        ("", "utf-16", "text/html"),
        ("<meta charset=nonsense>", "utf-8", "text/html"),
    ],
)
def test_a_page_may_name_its_own_encoding(dus, head, encoding, kind):
    dus.server.pages["/a"] = page(f"<html><head>{head}</head><body><p>日本語</p>".encode(encoding), kind)
    assert dus.call("web_fetch", url=f"{dus.server.url}/a").text.strip() == f"{MATERIAL}\n日本語"
