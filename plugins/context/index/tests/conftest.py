import pytest

from duscode.contracts import Index

SHOP = {
    "pyproject.toml": '[project]\nname = "shop"\n[project.scripts]\nshop = "shop.cli:main"\n',
    "README.md": "# Shop\n\nA small shop.\n",
    "docs/discounts.md": "# Discounts\n\n## Coupons\n\nA coupon takes a discount off the cart total.\n",
    "src/shop/__init__.py": "from .cart import Cart\n",
    "src/shop/prices.py": (
        "TAX_RATE = 0.2\n\n\ndef apply_discount(amount, percent):\n"
        '    if percent > 100:\n        raise ValueError("nobody gets more than everything back")\n'
        "    return amount * (100 - percent) / 100\n"
    ),
    "src/shop/cart.py": (
        "from shop.prices import apply_discount\n\n\n"
        "class Cart:\n    def add(self, item):\n        self.items.append(item)\n\n"
        "    def total(self, coupon=0):\n        # apply_discount rounds nothing\n"
        "        return apply_discount(sum(self.items), coupon)\n"
    ),
    "src/shop/shipping.py": "def delivery_date(parcel):\n    return parcel.sent + 2\n",
    "src/shop/cli.py": (
        "from shop import Cart\n\n\ndef main():\n    print(Cart().total())\n\n\n"
        'if __name__ == "__main__":\n    main()\n'
    ),
    "tests/test_cart.py": "from shop import Cart\n\n\ndef test_total_with_discount():\n    assert not Cart().total(9)",
}


class Indexed:
    """A harness with the index, and short ways to ask it."""

    def __init__(self, dus):
        self.dus = dus
        dus.use("index", "files", "shell", "modes", "guards")
        dus.configure(repoIndex={"wait": 60})

    def write(self, files):
        for path, content in files.items():
            self.dus.write(path, content)
        return self

    def ask(self, method, *args):
        index = self.dus.session.service(Index)
        self.dus.command("index")
        return self.dus.do(getattr(index, method), *args)

    def ranked(self, request):
        return [file["path"] for file in self.dus.command("map", request=request)["data"]["files"]]

    def tool(self, tool, /, **args):
        return self.dus.call(tool, **args).text


@pytest.fixture
def index(dus):
    return Indexed(dus)


@pytest.fixture
def shop(index):
    index.write(SHOP).dus.commit()
    return index
