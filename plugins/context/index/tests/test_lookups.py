from duscode.api import Service, Tool, hook
from duscode.contracts import References
from duscode.testing import call


def test_a_symbol_is_found_as_people_write_it(shop):
    for name in ["total", "Cart.total", "Cart::total()", "`cart.total`", "def total(self)", "TOTAL"]:
        assert shop.tool("find_symbol", name=name) == "src/shop/cart.py:8-10 def total(self, coupon=0)  (in Cart)"


def test_the_listed_arguments_are_those_that_are_accepted(shop, dus):
    for name in ("find_symbol", "references", "related_files", "impact"):
        tool = dus.session.tools.all()[name]
        assert tool.schema() == Tool.schema(tool)


def test_an_owner_picks_among_namesakes(shop):
    shop.write({"src/shop/order.py": "class Order:\n    def total(self): ...\n"})
    assert len(shop.tool("find_symbol", name="total").splitlines()) == 2
    assert shop.tool("find_symbol", name="Order.total").startswith("src/shop/order.py:2 ")


def test_an_unknown_symbol_names_similar_ones(shop):
    assert "Similar: apply_discount" in shop.tool("find_symbol", name="apply_discounts")
    assert "Give a name" in shop.tool("find_symbol", name=" ")


def test_references_leave_out_the_definition_and_comments(shop):
    assert shop.tool("references", name="apply_discount").splitlines() == [
        "2 uses of apply_discount in 1 file, found by name.",
        "Defined at src/shop/prices.py:4-7 def apply_discount(amount, percent)",
        "src/shop/cart.py:1: from shop.prices import apply_discount",
        "src/shop/cart.py:10: return apply_discount(sum(self.items), coupon)",
    ]


def test_references_take_a_servers_answer_and_still_name_other_files(shop, dus):
    class Server:
        async def references(self, path, line, name):
            assert (path, line, name) == ("src/shop/cart.py", 8, "total")
            return [("src/shop/cli.py", 5)]

        @hook
        def services(self):
            return Service(References, lambda session: self)

    dus.add(Server())
    text = shop.tool("references", name="total")
    assert "1 use of total in 1 file, found by the language server." in text
    assert "The name also stands in: tests/test_cart.py, docs/discounts.md" in text


def test_related_files(shop):
    for args in [{"path": "src/shop/cart.py"}, {"path": "cart.py"}, {"name": "Cart"}]:
        assert shop.tool("related_files", **args).splitlines() == [
            "src/shop/cart.py",
            " Imports: src/shop/prices.py",
            " Used by: src/shop/__init__.py, src/shop/cli.py",
            " Tests: tests/test_cart.py",
        ]


def test_impact_reaches_through_dependents_to_tests_and_entry_points(shop):
    assert shop.tool("impact", path="src/shop/prices.py").splitlines()[1:] == [
        "Direct dependents (1): src/shop/cart.py",
        "Indirect dependents (2): src/shop/__init__.py, src/shop/cli.py",
        "Covering tests (1): tests/test_cart.py",
    ]
    assert "Entry points reached: main src/shop/cli.py" in shop.tool("impact", name="Cart")


def test_the_impact_of_a_name_counts_only_its_users(shop):
    assert "Direct dependents (0)" in shop.tool("impact", name="TAX_RATE")


def test_risk_grows_with_untested_dependents(shop):
    assert "low risk" in shop.tool("impact", path="src/shop/shipping.py")
    shop.write({f"src/shop/user{n}.py": "from . import shipping\n" for n in range(3)}).ask("outline")
    assert "high risk, since others depend on it, and no test" in shop.tool("impact", path="src/shop/shipping.py")


def test_a_wrong_target_says_what_to_do(shop):
    assert "Give `path` or `name`" in shop.tool("impact")
    assert "src/shop/cart.py" in shop.tool("impact", path="src/shop/carts.py")
    assert "not in the index" in shop.tool("related_files", path="../outside.py")


def test_an_approval_for_an_edit_shows_its_impact(shop, dus):
    edit = call("edit_file", path="src/shop/prices.py", old_text="0.2", new_text="0.3")
    (approval,) = dus.run("Raise the tax", edit, "Done.").of("approval.asked")
    assert "Impact: 1 dependent, 1 covering test file; low risk" in [view["text"] for view in approval["body"]]
