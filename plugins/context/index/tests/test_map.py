import json

import pytest

from duscode.api import estimate_tokens
from duscode.testing import call


def notes(dus):
    told = [message.text for message in dus.model.requests[-1].messages if message.kind == "note"]
    return [text for text in told if text.startswith(("Files that", "The project"))]


def test_the_file_that_a_request_is_about_comes_first(shop):
    traceback = 'Help\n  File "/usr/lib/python3/json/cli.py", line 5\n  File "C:\\y\\shop\\shipping.py", line 2'
    first = {
        "A discount's percent may be negative": "src/shop/prices.py",
        "the delivery date is a day late": "src/shop/shipping.py",
        "deliveryDate is off": "src/shop/shipping.py",
        "It said: nobody gets more than everything back": "src/shop/prices.py",
        "have a look at @src/shop/cli.py": "src/shop/cli.py",
        traceback: "src/shop/shipping.py",
        "Add a test for the cart total": "tests/test_cart.py",
        "test_total_with_discount is red": "tests/test_cart.py",
        "Update the docs on discounts": "docs/discounts.md",
        "Put the licence in the readme": "README.md",
        "\ufeffThe cart total\r\nis too low\r\n": "src/shop/cart.py",
    }
    assert {request: shop.ranked(request)[0] for request in first} == first


def test_what_a_build_made_ranks_below_its_source(index):
    code = "function wrapTable(cell) {\n  return cell\n}\n"
    more = code + "wrapTable(wrapTable(table))\n"
    copies = ["es6/table.js", "table.js", "src/table.d.ts", "src/table.js"]
    index.write(dict.fromkeys(copies, more) | {"src/table.ts": code})
    index.write({"lib/wrap-table.js": f"(function (global, factory) {{\n{more}}})"})
    assert index.ranked("wrap the table")[0] == "src/table.ts"


@pytest.mark.parametrize(
    "path", ["src/main/java/com/example/Invoice.java", "src/doc/invoice.js", "app/gallery/invoice.rb"]
)
def test_a_package_may_be_called_like_a_folder_of_docs_or_examples(index, path):
    index.write({path: "// invoice\n", "examples/src/invoice.js": "invoice(invoice)\n", "src/main.js": "invoice\n"})
    assert index.ranked("the invoice")[0] == path


def test_a_name_is_found_by_how_it_is_written(index):
    index.write(
        {
            "db/conditions.py": "class Q:\n    pass\n",
            "db/choosing.py": "def where(condition):\n    pass\n",
            "db/rows.py": "def fetch():\n    return operand\n",
            "rules/no-shadow.js": "report(shadow)\n",
            "rules/shadow-style.js": "report(shadow, shadow)\n",
            "static/dark_mode.css": ".dark { color: white }\n",
            "static/theme.js": "function setMode(dark) { css(dark, mode) }\n",
            "a.py": "# the page header\n# a long table cell\n",
            "b.py": "# the page cell\n# a long table header\n",
        }
    )
    first = {
        "Q() is wrong in the db": "db/conditions.py",
        "where(x) is wrong in the db": "db/choosing.py",
        "no-shadow reports too much": "rules/no-shadow.js",
        "the css for dark mode": "static/dark_mode.css",
        "the header of a table": "b.py",
        "the header of a page": "a.py",
    }
    assert {request: index.ranked(request)[0] for request in first} == first


def test_a_test_file_shows_the_tests_that_match(index, dus):
    tests = "".join(f"def test_{name}(): ...\n" for name in ("one", "two", "three", "four", "refund_in_full"))
    index.write({"tests/test_orders.py": tests})
    assert " 5: def test_refund_in_full()" in dus.command("map", request="fix the refund test")["data"]["map"]


def test_a_task_starts_with_one_map(shop, dus):
    dus.write("src/shop/cart.py", (dus.repo / "src/shop/cart.py").read_text() + "\n")
    dus.commit()
    dus.run("The cart total ignores the coupon", call("read_file", path="README.md"), "Done.")
    (note,) = notes(dus)
    assert note.splitlines()[1:4] == ["src/shop/cart.py (changed lately)", " 4: class Cart", " 5: def add(self, item)"]
    assert " 8: def total(self, coupon=0)" in note


def test_a_request_about_nothing_in_the_code_gets_the_outline_once(shop, dus):
    dus.run("Who won the football match yesterday?")
    dus.run("Thanks!")
    (note,) = notes(dus)
    assert "9 files, Python." in note
    assert "Scripts: shop" in note
    assert "Mains: src/shop/cli.py" in note
    assert "def " not in note


@pytest.mark.parametrize(("window", "most"), [(128_000, 2000), (8000, 400)])
def test_the_map_fits_the_model(index, dus, window, most):
    body = "".join(f"def render_widget_{n}(canvas, palette, geometry, options):\n    pass\n" for n in range(9))
    index.write({f"widgets/family_{n}/drawing_of_widget_{n}.py": body for n in range(55)})
    dus.run("render the widget", models={"scripted/model": {"contextWindow": window}})
    assert most * 0.8 < estimate_tokens(notes(dus)[0]) <= most


def test_a_refactor_is_led_to_check_the_impact(shop, dus):
    dus.run("Fix apply_discount")
    assert "`impact`" not in dus.model.told
    dus.run("Rename apply_discount to discounted")
    assert "call `impact`" in dus.model.told


def test_the_map_can_be_switched_off_by_a_project_and_the_tools_stay(shop, dus):
    dus.write(".duscode/config.json", '{"repoIndex": {"map": false}}')
    ran = dus.run("The cart total", call("find_symbol", name="Cart"), "Done.")
    assert not notes(dus)
    assert "src/shop/cart.py:4" in ran.calls[0]["text"]


def test_the_index_can_be_switched_off(shop, dus):
    dus.write(".duscode/config.json", '{"repoIndex": false}')
    dus.run("The cart total")
    assert not notes(dus)
    assert "find_symbol" not in [tool.name for tool in dus.model.requests[0].tools]
    assert not (dus.repo / ".duscode/index").exists()
    assert "switched off" in dus.cli("map", "cart").stderr


def test_dus_map_reads_standard_input_from_any_folder_and_leaves_git_clean(shop, dus):
    done = dus.cli("map", "--json", "-", input="apply the discount", cwd=dus.repo / "docs")
    assert json.loads(done.stdout)["files"][0]["path"] == "src/shop/prices.py"
    assert dus.git("status", "--porcelain") == ""


def test_any_request_gets_an_answer(shop):
    for text in ["", "\0", "'\"%_\\", "a." * 50_000, "<!--\n" * 20_000, "/" * 50_000, "x" + " \n" * 9000 + "x", "バグ"]:
        assert shop.ranked(text) == []
