"""The files in reports/ are what the real programs printed for one small suite."""

from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from duscode_verify.reports import cleaned, read_diagnostics, read_tests

REPORTS = {file.stem: file.read_text("utf-8") for file in (Path(__file__).parent / "reports").iterdir()}
FAILURES = {
    "pytest": {
        "test_cart.py::TestCart::test_taxes[a - b::c]": "assert 20 == 19",
        "test_cart.py::test_parts (n=1)": "assert 1 == 2",
        "test_cart.py::test_parts": "1 failed subtest",
        "test_broken.py": "No module named 'gone'",
    },
    "unittest": {"test_taxes (test_cart.Cart.test_taxes)": "20 != 19"},
    "node-tap": {"broken.test.js": "'./gone'", "cart.test.js::taxes": "20 !== 19"},
    "node-spec": {"broken.test.js": "'./gone'", "cart.test.js::taxes": "20 !== 19"},
    "jest": {"./cart.test.js::cart › taxes": "Received:\n20", "./broken.test.js::Test suite failed to run": "'./gone'"},
    "vitest": {"broken.test.js [ broken.test.js ]": "'./gone'", "cart.test.js > cart > taxes": "20 !== 19"},
    "mocha": {"cart taxes": "20 !== 19"},
    "go": {"shop::TestTaxes": "20 is not 19", "shop/bad": "cannot use"},
    "cargo": {"taxes": "left: 20"},
    "maven": {"CartTest.taxes": "expected: <19> but was: <20>"},
}


@pytest.mark.parametrize("runner", FAILURES)
def test_failing_tests_are_named_with_their_errors(runner):
    report = read_tests(cleaned(REPORTS[runner].replace("\n", "\x1b[0m\r\n")))
    assert report.failures.keys() == FAILURES[runner].keys()
    assert all(error in report.failures[name] for name, error in FAILURES[runner].items())
    assert (report.tests_passed, report.doubt) == (2, "")


@pytest.mark.parametrize("linter", ["tsc", "eslint"])
def test_a_repeated_complaint_counts_twice_and_has_no_line_number(linter):
    assert read_tests(REPORTS[linter]) is None
    first, second = read_diagnostics(REPORTS[linter]).failures
    assert second == f"{first} #2"
    assert first.startswith(("cart.ts: error TS2322", "cart.js: error 'x'"))


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.sampled_from("".join(REPORTS.values()).split("\n")) | st.text(max_size=20), max_size=60))
def test_any_jumble_of_output_is_read_without_inventing_names(lines):
    output = cleaned("\n".join(lines))
    report = read_tests(output) or read_diagnostics(output)
    assert all(name.rpartition("::")[2] in output for name in report.passed)
    assert report.tests_passed >= 0
