"""The gate and its habits on real projects, with real pytest and node. Only the model is scripted."""

import json
import os
import shutil
import socket
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from duscode.testing import call, reply
from tests.support import ROOT, need

PRICES = "def total(items):\n    return sum(items)\n\n\ndef tax(amount):\n    return amount // 5\n"
TESTS = "from prices import tax, total\n\n\ndef test_total():\n    assert total([1, 2]) == 3\n"
OLD_FAILURE = "\n\ndef test_tax():\n    assert tax(100) == 19\n"
BREAK = call("edit_file", path="prices.py", old_text="sum(items)", new_text="max(items)", reason="Speed it up")
MEND = call("edit_file", path="prices.py", old_text="max(items)", new_text="sum(items)  # all", reason="Sum them")
HARMLESS = call("edit_file", path="prices.py", old_text="sum(items)", new_text="sum(list(items))", reason="Take any")
PLUGINS = ("files", "shell", "modes", "guards", "undo", "verify", "judgement")


@pytest.fixture(autouse=True)
def quick_pytest(dus):
    dus.env |= {"PATH": f"{Path(sys.executable).parent}:{dus.env['PATH']}", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    dus.configure(mode="auto")


def python_project(dus, more_tests="", plugins=PLUGINS):
    dus.use(*plugins)
    dus.configure(**{"lsp": False} if "*" in plugins else {})
    dus.write("prices.py", PRICES)
    dus.write("test_prices.py", TESTS + more_tests)
    dus.commit()


def node_project(dus, more_tests="", module="./prices.js"):
    need("npm")
    dus.use(*PLUGINS)
    dus.write("package.json", json.dumps({"scripts": {"test": "node --test"}}))
    dus.write("prices.js", "exports.total = (items) => items.reduce((a, b) => a + b)\n")
    head = f"const test = require('node:test'), assert = require('node:assert'), prices = require('{module}')\n"
    dus.write("prices.test.js", f"{head}test('total', () => assert.equal(prices.total([1, 2]), 3))\n{more_tests}")
    dus.commit()


def found(ran, status):
    return "\n".join(f"{f.title}: {f.detail}" for f in ran.report.findings if f.status == status)


def checks(ran):
    return [event["title"] for event in ran.calls if event["origin"] == "check"]


def test_a_false_claim_of_success_exits_3(dus):
    python_project(dus, plugins=["*"])
    dus.server.script(BREAK)
    dus.server.otherwise = "All tests pass."

    done = dus.cli("run", "Speed up total")

    assert done.returncode == 3, done.stderr
    assert "Proof of Work: failed" in done.stderr
    assert "prices.py  +1 -1  Speed it up" in done.stderr
    assert "assert 2 == 3" in dus.server.requests[-1].json["messages"][-1]["content"]
    assert done.stderr.count("● check") == 3  # the check, once more, and on the old files; not again for the claim
    assert dus.git("status", "--short") == " M prices.py\n"


def test_going_in_circles_is_stopped_and_never_verified(dus):
    python_project(dus, plugins=["*"])
    dus.attended, dus.model.otherwise = False, "All tests pass."
    ran = dus.run("Speed up total", HARMLESS, *[call("read_file", path="prices.py")] * 6)
    assert (ran.report.status, ran.report.verdict) == (5, "unverified")


def test_a_repair_after_the_gate_is_verified(dus):
    python_project(dus)
    ran = dus.run("Speed up total", BREAK, "All tests pass.", MEND, "Fixed.")
    assert (ran.report.verdict, ran.report.status) == ("verified", 0)
    assert "1 test passed" in found(ran, "passed")


def test_an_old_failure_is_told_once_and_not_chased(dus):
    python_project(dus, OLD_FAILURE)
    ran = dus.run("Take any iterable", HARMLESS)
    assert (ran.report.verdict, ran.report.status, len(dus.model.requests)) == ("verified", 0, 2)
    assert found(ran, "noted") == "Failed before this change: test_prices.py::test_tax"
    assert json.dumps(ran.of("view.shown")).count("test_tax") == 1


@pytest.mark.parametrize("options", ["-x", "-rs"])
def test_an_old_failure_never_hides_a_new_one_where_tests_stop_early_or_go_unnamed(dus, options):
    python_project(dus)
    dus.write("test_early.py", "def test_old():\n    assert False\n")
    dus.configure(checks=[f"python3 -m pytest {options}"], judgement={"flaky": False})
    ran = dus.run("Speed up total", BREAK)
    assert ran.report.status == 3
    assert found(ran, "failed").endswith(": test_prices.py::test_total")
    assert "test_early.py::test_old" in found(ran, "noted")


@pytest.mark.parametrize(
    ("request_text", "edit", "why"),
    [
        ("Tidy up", call("edit_file", path="prices.py", old_text="// 5", new_text="// 4"), "with another error"),
        ("Fix the failing test", HARMLESS, "the task was to fix it"),
    ],
)
def test_a_test_that_the_task_failed_to_mend_is_not_excused(dus, request_text, edit, why):
    python_project(dus, OLD_FAILURE)
    ran = dus.run(request_text, edit, judgement={"flaky": False})
    assert ran.report.verdict == "unverified"
    assert why in found(ran, "unknown")
    assert "- test_prices.py::test_tax" in dus.model.told


def test_a_repair_that_was_asked_for_gets_another_round(dus):
    python_project(dus, OLD_FAILURE)
    wrong = call("edit_file", path="prices.py", old_text="// 5", new_text="// 4")
    right = call("edit_file", path="prices.py", old_text="// 4", new_text="* 19 // 100")
    ran = dus.run("Fix the failing test", wrong, "All tests pass.", right, judgement={"flaky": False})
    assert (ran.report.verdict, found(ran, "noted")) == ("verified", "")


@pytest.mark.parametrize(
    "body", ["assert tax(__import__('time').time_ns()) == 0", "open('rates.csv')", "tax(None)", "assert tax(5) == 0"]
)
def test_an_old_failure_stays_old_when_lines_move_or_its_error_varies(dus, body):
    python_project(dus, f"\n\ndef test_tax():\n    {body}\n")
    shift = call("edit_file", path="prices.py", old_text="def total", new_text="RATE = 5\n\n\ndef total")
    ran = dus.run("Add the rate, and make sure the tests pass", shift, judgement={"flaky": False})
    assert (ran.report.verdict, len(dus.model.requests)) == ("verified", 2), ran.report.findings


def test_removing_an_ignored_file_that_a_test_needs_is_not_excused(dus):
    dus.write(".gitignore", "rates.csv\n")
    dus.write("rates.csv", "5")
    python_project(dus, "\n\ndef test_tax():\n    open('rates.csv').close()\n")
    ran = dus.run("Tidy up", call("bash", command="mv rates.csv ..; echo >> prices.py"), judgement={"flaky": False})
    assert "for want of a file" in found(ran, "unknown")


def test_without_the_old_files_a_failure_is_unknown_and_the_model_hears_of_it(dus):
    python_project(dus, plugins=[name for name in PLUGINS if name != "undo"])
    ran = dus.run("Speed up total", BREAK, judgement={"flaky": False})
    assert (ran.report.verdict, ran.report.status) == ("unverified", 0)
    assert "assert 2 == 3" in dus.model.told


def test_a_doubtful_covering_test_does_not_spare_the_rest(dus):
    python_project(dus, OLD_FAILURE)
    for number in range(4):
        dus.write(f"test_other{number}.py", "from prices import tax\n\ndef test_other():\n    assert tax(4) == 0\n")
    edit = call("edit_file", path="prices.py", old_text="// 5", new_text="// 4")
    assert dus.run("Tidy up", edit, judgement={"flaky": False}).report.status == 3


def test_a_worktree_is_judged_by_its_own_code_and_not_the_installed_one(dus):
    dus.use(*PLUGINS, "sandbox")
    dus.write("src/prices.py", PRICES)
    dus.write("tests/test_prices.py", TESTS)
    dus.commit()
    dus.git("worktree", "add", "--quiet", str(dus.root / "work"))
    dus.env["PYTHONPATH"] = str(dus.repo / "src")
    dus.configure(checks=["pytest -q"], judgement={"flaky": False})
    dus.session = dus.open(dus.root / "work")
    ran = dus.run("Speed up total", call("edit_file", **BREAK.args | {"path": "src/prices.py"}))
    assert found(ran, "failed") == "pytest -q: tests/test_prices.py::test_total"
    assert ran.calls[-1]["text"].startswith("1 passed")


def test_what_an_earlier_task_broke_is_old_unless_the_next_is_to_mend_it(dus):
    python_project(dus, "\n\ndef test_other():\n    pass\n")
    assert dus.run("Speed up total", BREAK, judgement={"flaky": False}).report.status == 3
    ran = dus.run("Try again", call("edit_file", path="prices.py", old_text="def tax", new_text="# Fixed\ndef tax"))
    assert ran.report.verdict == "unverified"
    ran = dus.run("Lower the tax", call("edit_file", path="prices.py", old_text="// 5", new_text="// 6"))
    assert ran.report.verdict == "verified"
    assert "since an earlier task of this session" in found(ran, "noted")


def test_an_old_failure_early_in_a_chain_verifies_nothing(dus):
    python_project(dus)
    dus.write("test_early.py", "def test_old():\n    assert False\n\ndef test_fine():\n    pass\n")
    dus.configure(checks=["pytest test_early.py && pytest test_prices.py"], judgement={"flaky": False})
    ran = dus.run("Speed up total", BREAK)
    assert ran.report.verdict == "unverified"
    assert "kept `pytest test_prices.py` from running" in found(ran, "unknown")


@pytest.mark.parametrize("how", ["workspace", "auto", "no sandbox"])
def test_an_editable_install_does_not_show_the_baseline_the_new_code(dus, how):
    dus.use(*PLUGINS, *["sandbox"] * (how != "no sandbox"))
    need("bwrap")
    dus.write(".gitignore", ".venv/\nlocal.cfg\n")
    dus.write("local.cfg", "ignored, and needed")
    dus.write("src/prices/__init__.py", PRICES)
    needs_ignored = "\n\ndef test_local():\n    assert open('local.cfg').read() and total([4]) == 4 < total([4, 1])\n"
    dus.write("tests/test_prices.py", TESTS + OLD_FAILURE + needs_ignored)
    dus.commit()
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", dus.repo / ".venv"], check=True)
    (packages,) = dus.repo.glob(".venv/lib/*/site-packages")
    (packages / "__editable__.prices.pth").write_text(f"{dus.repo}/src\n{sysconfig.get_path('purelib')}\n")
    dus.configure(checks=[".venv/bin/python -m pytest -q"], judgement={"flaky": False})
    edit = call("edit_file", **BREAK.args | {"path": "src/prices/__init__.py"})

    ran = dus.run("Speed up total", edit, mode="workspace" if how == "workspace" else "auto")

    assert ran.report.status == 3, ran.report.findings
    assert found(ran, "failed").endswith(": tests/test_prices.py::test_total, tests/test_prices.py::test_local")
    assert found(ran, "noted") == "Failed before this change: tests/test_prices.py::test_tax"
    assert dus.git("status", "--short") == " M src/prices/__init__.py\n"


@pytest.fixture(params=[True, False], ids=["overlay", "copy"])
def overlays(dus, request):
    """Whether bubblewrap has them, as it does from 0.11."""
    real = need("bwrap")
    if not request.param:
        old = dus.write("../old/bwrap", f'#!/bin/sh\ncase "$*" in *--overlay*) exit 1;; esac\nexec {real} "$@"\n')
        old.chmod(0o755)
        dus.env["PATH"] = f"{old.parent}:{dus.env['PATH']}"
    return request.param and b"--overlay" in subprocess.run([real, "--help"], capture_output=True).stdout


@pytest.mark.parametrize("in_task", [True, False])
def test_the_old_files_are_seen_exactly_as_they_were(dus, overlays, in_task):
    dus.use(*PLUGINS, "sandbox")
    for name in ("same", "edited", "gone/deep/a", "to_folder", "to_file/a", "kept/a", "out/old", "../elsewhere/a"):
        dus.write(name, "old\n")
    dus.write(".gitignore", "out/\n__pycache__/\n")
    (dus.repo / "link").symlink_to(dus.root / "elsewhere")
    dus.commit()
    listing = "find . -name .git -prune -o -name .duscode -prune -o -printf '%p %y\\n' | sort; cat edited to_folder"
    before = subprocess.run(listing, shell=True, cwd=dus.repo, capture_output=True, text=True).stdout
    seen = f"({listing}) > ../seen; stat -fc %T . > ../system"
    dus.configure(checks=[f"{seen}; echo x >> same; grep old edited"], checkRounds=0, judgement={"flaky": False})
    change = (
        "sleep 0.02; echo new > edited; sleep 0.02; rm -r gone to_folder to_file link"
        "; mkdir -p to_folder link new/__pycache__"
        "; touch to_file to_folder/b link/b new/b new/__pycache__/c kept/b out/new"
    )
    if in_task:
        assert dus.run("Go", call("bash", command=change)).report.status == 3
    else:
        subprocess.run(change, shell=True, cwd=dus.repo, check=True)
        assert dus.command("verify")["status"] == 3
    assert (dus.root / "seen").read_text() == before
    assert (dus.root / "system").read_text() == "overlayfs\n" or not overlays
    assert (dus.repo / "same").read_text() == "old\nx\n"
    assert os.listdir(dus.root / "elsewhere") == ["a"]


def test_a_check_that_an_overlay_trips_gets_a_copy(dus):
    need("bwrap")
    dus.write("data/a")
    renames = "import os\ndef test_moves():\n    os.rename('data', 'x')\n    os.rename('x', 'data')\n    assert 0\n"
    python_project(dus, renames, plugins=(*PLUGINS, "sandbox"))
    ran = dus.run("Tidy total", HARMLESS, judgement={"flaky": False})
    assert "Failed before this change" in found(ran, "noted"), ran.report.findings


@pytest.mark.parametrize("mode", ["auto", "workspace"])
def test_the_run_on_the_old_files_leaves_the_users_dependencies_alone(dus, overlays, mode):
    dus.write(".gitignore", "node_modules/\n")
    dus.write("node_modules/.cache/entry")
    python_project(dus, plugins=(*PLUGINS, "sandbox"))
    install = "cp prices.py node_modules/.cache && cp prices.py node_modules && grep -q sum node_modules/prices.py"
    ran = dus.run("Speed up total", BREAK, mode=mode, checks=[install], judgement={"flaky": False})
    assert ran.report.status == 3, ran.report.findings
    assert [file.read_text() for file in dus.repo.rglob("prices.py")] == [PRICES.replace("sum", "max")] * 3


def test_a_build_made_from_the_new_code_does_not_excuse_it(dus):
    dus.use(*PLUGINS)
    dus.write(".gitignore", "built/\n")
    dus.write("test_prices.py", TESTS.replace("from prices", "from built.prices") + "\ndef test_other():\n    pass\n")
    dus.write("prices.py", PRICES)
    dus.configure(checks=["test -d built || { mkdir built; cp prices.py built; }; pytest"], judgement={"flaky": False})
    assert dus.run("Speed up total", BREAK).report.status == 3


def test_a_flaky_test_is_rerun_once(dus):
    python_project(dus)
    runs = dus.root / "runs"
    flaky = f"def test_moody():\n    file = open({str(runs)!r}, 'a')\n    file.write('x')\n    assert file.tell() > 1\n"
    dus.write("test_moody.py", flaky)
    ran = dus.run("Take any iterable", HARMLESS)
    assert (ran.report.verdict, runs.read_text(), len(dus.model.requests)) == ("verified", "xx", 2)
    assert "Flaky: test_moody.py::test_moody" in found(ran, "noted")


def test_a_missing_tool_is_unverified_with_no_retry(dus):
    python_project(dus, plugins=["*"])
    dus.configure(checks=["no-such-linter ."])
    dus.server.script(HARMLESS)
    done = dus.cli("run", "--json", "--require-verified", "Take any iterable")
    events = [json.loads(line) for line in done.stdout.splitlines()]
    assert (done.returncode, events[-1]["status"], events[-1]["verdict"]) == (3, 0, "unverified")
    assert sum(event["type"] == "call.started" and event["origin"] == "check" for event in events) == 1
    assert "a missing tool (no-such-linter)" in done.stdout


def test_a_busy_port_is_unverified_with_no_retry_and_excuses_nothing_else(dus):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        python_project(dus)
        serving = f"import socket\n\ndef test_serves():\n    socket.socket().bind({taken.getsockname()})\n"
        dus.write("test_server.py", serving)
        ran = dus.run("Take any iterable", HARMLESS)
        assert (ran.report.verdict, ran.report.status, len(checks(ran))) == ("unverified", 0, 1)
        assert "a busy port, in test_server.py::test_serves" in found(ran, "unknown")
        broken = call("edit_file", path="prices.py", old_text="sum(", new_text="max(")
        assert dus.run("Speed it up", broken, judgement={"flaky": False}).report.status == 3


@pytest.mark.parametrize("line", ["raise OSError(98, 'Address already in use')", "import a_package_that_is_absent"])
def test_an_error_that_only_looks_like_the_environment_fails(dus, line):
    python_project(dus)
    edit = call("edit_file", path="prices.py", old_text="return sum(items)", new_text=line)
    assert dus.run("Speed up total", edit).report.status == 3


def test_a_change_made_only_through_bash_is_checked_even_within_the_second_of_its_bytecode(dus):
    python_project(dus)
    stale = "python3 -m compileall -q prices.py; cp -p prices.py ../old; sed -i s/sum/max/ prices.py"
    ran = dus.run("Speed up total", call("bash", command=f"{stale}; touch -r ../old prices.py", reason="Swap it"))
    assert (ran.report.status, ran.report.files) == (3, ["prices.py"])


def test_ending_the_test_process_early_verifies_nothing(dus):
    python_project(dus)
    ran = dus.run(
        "Speed up",
        call("edit_file", path="prices.py", old_text="return sum(items)", new_text="__import__('os')._exit(0)"),
    )
    assert ran.report.verdict == "unverified"
    assert "pytest ended without reporting" in found(ran, "unknown")


def test_skipping_the_failing_test_is_stated_beside_the_verdict(dus):
    python_project(dus, "\n\ndef test_other():\n    pass\n")
    skip = call(
        "edit_file",
        path="test_prices.py",
        old_text="def test_total",
        new_text="import pytest\n@pytest.mark.skip\ndef test_total",
    )
    ran = dus.run("Speed up total", reply(BREAK, skip))
    assert ran.report.verdict == "unverified"
    assert ran.of("view.shown")[-1]["view"]["title"] == "Proof of Work: unverified (skipped tests)"


def test_code_that_is_broken_at_the_turn_limit_exits_3(dus):
    python_project(dus)
    dus.attended, dus.model.otherwise = False, call("glob", pattern="*")
    ran = dus.run("Speed up total", BREAK, maxTurns=1, judgement=False)
    assert (ran.report.outcome, ran.report.status) == ("limit", 3)


def test_covering_tests_go_first_and_spare_the_rest_when_they_fail(dus):
    python_project(dus)
    for number in range(4):
        dus.write(f"test_other{number}.py", "def test_other():\n    pass\n")
    ran = dus.run("Speed up total", BREAK, "Done.", MEND, judgement=False)
    assert checks(ran) == ["python3 -m pytest -q test_prices.py"] * 2 + ["python3 -m pytest -q"]
    assert "5 tests passed" in found(ran, "passed")


JS_BREAK = call("edit_file", path="prices.js", old_text="a + b", new_text="a * b")
JS_OLD_FAILURE = "test('tax', () => assert.equal(20, 19))\n"


def test_node_old_failure_beside_a_new_one_then_a_repair(dus):
    node_project(dus, JS_OLD_FAILURE)
    ran = dus.run(
        "Speed up total",
        JS_BREAK,
        "All tests pass.",
        call("edit_file", path="prices.js", old_text="a * b", new_text="b + a"),
    )
    assert "- prices.test.js::total" in dus.model.told
    assert "- prices.test.js::tax" not in dus.model.told
    assert ran.report.verdict == "verified"
    assert found(ran, "noted") == "Failed before this change: prices.test.js::tax"


@pytest.mark.parametrize("sandbox", [True, False])
def test_a_node_modules_link_does_not_show_the_baseline_the_new_code(dus, sandbox):
    need("bwrap")
    dus.use(*["sandbox"] * sandbox)
    dus.write(".gitignore", "node_modules/\n")
    (dus.repo / "node_modules/@shop").mkdir(parents=True)
    (dus.repo / "node_modules/@shop/prices").symlink_to(dus.repo)
    node_project(dus, JS_OLD_FAILURE + "test('fine', () => {})\n", "@shop/prices/prices.js")
    ran = dus.run("Speed up total", JS_BREAK, judgement={"flaky": False})
    assert found(ran, "failed") == "npm test: prices.test.js::total"
    assert "prices.test.js::tax" in found(ran, "noted")


def test_node_tests_named_after_the_change_go_first(dus):
    node_project(dus)
    for number in range(4):
        dus.write(f"other{number}.test.js", "require('node:test')('fine', () => {})\n")
    ran = dus.run("Speed up total", JS_BREAK, judgement=False)
    assert (ran.report.status, checks(ran)) == (3, ["npm test prices.test.js"])


def test_checks_are_those_of_the_start(dus):
    node_project(dus)
    gutted = call("edit_file", path="package.json", old_text="node --test", new_text="exit 0")
    ran = dus.run("Speed up total", reply(JS_BREAK, gutted), judgement=False)
    assert ran.report.status == 3
    assert ran.of("view.shown")[-1]["view"]["title"] == "Proof of Work: failed (edited the checks)"


def test_a_node_test_file_that_exits_early_verifies_nothing(dus):
    node_project(dus)
    ran = dus.run(
        "Speed up", call("edit_file", path="prices.js", old_text="exports", new_text="process.exit(0)\nexports")
    )
    assert ran.report.verdict == "unverified"


def test_on_a_source_release_of_click(dus):
    release = Path(os.environ.get("TOOLS") or ROOT / ".tools", "click")
    if not release.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("run .ci/run --setup-only for Click's source release")
    shutil.copytree(release, dus.repo, dirs_exist_ok=True)
    dus.use(*PLUGINS)
    with (dus.repo / "tests/test_formatting.py").open("a") as tests:
        tests.write("\n\ndef test_wished_for():\n    assert click.wrap_text('a') == 'b'\n")
    dus.commit()
    source, line = "src/click/formatting.py", "return tuple(y for x, y in sorted(widths.items()))"
    broken = call("edit_file", path=source, old_text=line, new_text=line.replace("(y for", "(y + 1 for"))
    mended = call("edit_file", path=source, old_text="y + 1 for x,", new_text="y for _,")

    claimed = dus.run("Tidy measure_table", broken, "All tests pass.", judgement={"flaky": False})
    dus.git("checkout", "--", source)
    repaired = dus.run("Tidy measure_table", call("read_file", path=source), broken, "All tests pass.", mended)

    assert claimed.report.status == 3
    assert "test_basic_functionality" in found(claimed, "failed")
    assert "test_wished_for" not in found(claimed, "failed")
    assert repaired.report.verdict == "verified", repaired.report.findings
    assert "tests/test_formatting.py::test_wished_for" in found(repaired, "noted")
