"""Reads what test runners and linters print: which tests failed, with what error, and how many passed.

In an error, lines that start with "at " are places. They help the model, and are left out when errors are compared.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

WHOLE_CHECK = "the check"
_MOST_LINES, _LONGEST_LINE = 40, 2000
_NOISE = r"\s*(at .*(\bnode:|node_modules/|/rustc/|<anonymous>\)$).*)?$"


@dataclass
class Report:
    failures: dict[str, str] = field(default_factory=dict)
    passed: set[str] = field(default_factory=set)
    tests_passed: int = 0
    tests_failed: int = 0  # by the runner's own count
    doubt: str = ""
    _repeats: Counter[str] = field(default_factory=Counter)

    def fail(self, name: str, error: str = "") -> None:
        """A second failure of the same name gets its own, so that it cannot hide behind the first."""
        self._repeats[name] += 1
        lines = [line.strip() for line in error.split("\n") if not re.match(_NOISE, line)]
        self.failures[name + f" #{self._repeats[name]}" * (self._repeats[name] > 1)] = "\n".join(lines[:_MOST_LINES])


def cleaned(output: str) -> str:
    output = re.sub(r"\x1b\[[0-9;?]*[A-Za-z]", "", output).replace("\r\n", "\n")
    return "\n".join(line[:_LONGEST_LINE] for line in output.split("\n"))


def read_tests(output: str) -> Report | None:
    """None when no known runner reported. One command may have run several."""
    report = Report()
    return report if sum(reader(output, report) for reader in _READERS) else None


def _total(pattern: str, text: str) -> int:
    return sum(map(int, re.findall(pattern, text, re.MULTILINE)))


def _sections(heading: str, text: str, end: str = r"\Z") -> Iterator[tuple[re.Match[str], str]]:
    """Each heading, with the text up to the next one or to `end`."""
    heads = list(re.finditer(heading, text, re.MULTILINE))
    for head, stop in zip(heads, [*(later.start() for later in heads[1:]), len(text)], strict=False):
        yield head, re.split(end, text[head.end() : stop], maxsplit=1, flags=re.MULTILINE)[0]


def _pytest(output: str, report: Report) -> bool:
    totals = re.findall(r"(?m)^=* ?((?:\d+ [a-z ]+(?:, )?){1,9}?|no tests ran) in \d+\.\d+s\b", output)
    summaries = [body for _, body in _sections(r"^=+ short test summary info =+$", output, r"^=+ ")]
    errors: dict[str, list[str]] = {}
    for head, body in _sections(r"^_+ (?:ERROR (?:at \w+ of|collecting) )?([^_ ].*|_\S.*) _+$", output, r"^[-=]{3,} "):
        places = [f"at {place}" for place in re.findall(r"(?m)^([^\s:]+\.py:\d+):", body)]
        errors.setdefault(head[1], []).append("\n".join(re.findall(r"(?m)^E +(.*)", body)[:25] + places[-6:]))
    line = r"(?m)^(PASSED|FAILED|ERROR|SUBFAILED[\[(].*?[\])]) ((?:(?! - )[^\[\n])+(?:\[.*?\])?)(?: - (.*))?$"
    passed = 0
    for outcome, name, brief in re.findall(line, "\n".join(summaries)):
        if outcome == "PASSED":
            passed += 1
            report.passed.add(name)
            continue
        path, _, test = name.partition("::")
        function, bracket, parameters = test.partition("[")
        part = outcome.removeprefix("SUBFAILED") if outcome.startswith("SUB") else ""
        known = errors.get(f"{function.replace('::', '.')}{bracket}{parameters} {part}".strip() or path)
        report.fail(f"{name} {part}".strip(), (known and known.pop(0)) or brief)
    report.tests_passed += _total(r"(\d+) passed", " ".join(totals)) or passed
    report.tests_failed += _total(r"(\d+) (?:failed|error)", totals[-1] if totals else "")
    if not (totals or summaries):
        return False
    if re.search(r"(?m)^!+ .* !+$|^INTERNALERROR", output):
        report.doubt = "it stopped before all tests had run"
    for shortfall in re.findall(r"(?m)^FAIL (Required test coverage.*)", output):
        report.fail("coverage", shortfall)
    return True


def _unittest(output: str, report: Report) -> bool:
    totals = re.findall(r"(?m)^Ran (\d+) tests? in \S+\n+(?:OK|FAILED|NO TESTS RAN)(.*)", output)
    for head, body in _sections(r"^={70}\n(?:FAIL|ERROR|UNEXPECTED SUCCESS): (.*)", output, r"^-{70}\nRan "):
        trace = body.partition("-" * 70)[2]
        places = [f"at {path}:{line}" for path, line in re.findall(r'File "(.*)", line (\d+)', trace)]
        report.fail(head[1], "\n".join(re.findall(r"(?m)^(?!Traceback)\S.*", trace)[:25] + places[-6:]))
    for ran, counts in totals:
        report.tests_passed += max(0, int(ran) - _total(r"=(\d+)", counts))
        report.tests_failed += _total(r"(?:\(|, )(?:failures|errors)=(\d+)", counts)
    return bool(totals)


def _node(output: str, report: Report) -> bool:
    if not re.search(r"(?m)^[#ℹ] pass +\d+$", output):
        return False
    report.tests_passed += _total(r"^[#ℹ] pass +(\d+)$", output)
    report.tests_failed += _total(r"^[#ℹ] fail +(\d+)$", output)
    report.passed.update(re.findall(r"(?m)^ *(?:ok \d+ -|✔) (?!.* # (?:SKIP|TODO))(.*?)(?: \([\d.]+ms\))?$", output))
    crashes = "\n".join(re.findall(r"(?m)^(?:# )?(\w*Error\b.*)", output.partition("✖ failing tests:")[0]))
    for head, body in _sections(r"^ *not ok \d+ (?:- )?(.*)", output, r"^ *(\.\.\.$|ok \d)"):
        if "subtestsFailed" in body or re.search(r"# (TODO|SKIP)", head[1]):
            continue
        place = re.search(r"location: '((.*?):\d+)", body)
        fields = re.sub(r"(?m)^ *(---|(duration_ms|location|type|failureType|code|operator|signal):.*)$", "", body)
        error, _, stack = fields.partition("stack: |-")
        frames = [f"at {frame.strip()}" for frame in stack.split("\n") if frame.strip()] or [f"at {place and place[1]}"]
        report.fail(
            _qualified(place and place[2], head[1]), "\n".join([crashes * ("exitCode" in body), error, *frames])
        )
    for head, body in _sections(
        r"^(?:test at (.*?):\d+:\d+\n)?✖ (.*?)(?: \([\d.]+ms\))?$", output.partition("✖ failing tests:")[2]
    ):
        report.fail(_qualified(head[1], head[2]), f"{crashes * ('test failed' in body)}\n{body}")
    return True


def _qualified(path: str | None, name: str) -> str:
    return f"{path}::{name}" if path and path != name else name


def _jest_or_vitest(output: str, report: Report) -> bool:
    if not (totals := " ".join(re.findall(r"(?m)^ *Tests:? +((?:\d+ \w+|no tests).*)", output))):
        return False
    report.tests_passed += _total(r"(\d+) passed", totals)
    report.tests_failed += _total(r"(\d+) failed", totals)
    excerpt = r"(?m)^ *>? *\d* ?\|.*"
    for file, text in _sections(
        r"^ ?FAIL +(.*)", output.partition("Summary of all failing tests")[0], r"^ ?PASS |^Test Suites:"
    ):
        if " ● " not in text:
            error = re.split("⎯{3}", text)[0]
            report.fail(file[1], re.sub(r"(?m)^ *❯", "at", re.sub(excerpt, "", error)))
        for head, body in _sections(r"^ +● (?!Console$)(.*)", text):
            report.fail(f"{file[1].split()[0]}::{head[1]}", re.sub(excerpt, "", body))
    if re.search(r"(?m)^ *Errors +\d+ error", output):
        report.doubt = "errors were thrown outside any test"
    return True


def _mocha(output: str, report: Report) -> bool:
    if not (total := re.search(r"(?m)^  (\d+) passing \(", output)):
        return False
    report.tests_passed += int(total[1])
    report.tests_failed += _total(r"^  (\d+) failing$", output)
    for head, body in _sections(r"^  \d+\) ((?:.*\n){0,9}?.*):$", output[total.end() :]):
        report.fail(" ".join(head[1].split()), body)
    return True


def _cargo(output: str, report: Report) -> bool:
    totals = " ".join(re.findall(r"(?m)^test result: (.*)", output))
    report.tests_passed += _total(r"(\d+) passed", totals)
    report.tests_failed += _total(r"(\d+) failed", totals)
    report.passed.update(re.findall(r"(?m)^test (.*) \.\.\. ok$", output))
    errors = {head[1]: body for head, body in _sections(r"^---- (.*) stdout ----$", output, "^failures:$")}
    for name in re.findall(r"(?m)^test (.*?)(?: - should panic)? \.\.\. FAILED$", output):
        report.fail(
            name,
            re.sub(r"(?m)^thread .* panicked |^note: run with.*|^stack backtrace:[\s\S]*", "", errors.get(name, "")),
        )
    if totals and re.search(r"\(signal: ", output):
        report.doubt = "a test program crashed before all its tests had run"
    return bool(totals)


def _go(output: str, report: Report) -> bool:
    parts = re.split(r"(?m)^(ok  |FAIL|\?   )\t(\S+)(.*)$", output)
    for text, outcome, package, remark in zip(*(parts[n::4] for n in range(4)), strict=False):
        passed = re.findall(r"(?m)^ *--- PASS: (\S+)", text)
        report.passed.update(f"{package}::{name}" for name in passed)
        report.tests_passed += len(passed) or (outcome == "ok  " and "=== RUN" not in text and "no tests" not in remark)
        said = {
            head[1]: body
            for head, body in _sections(
                r"^ *(?:=== RUN|--- FAIL:) +(\S+).*(?=\n    (?! *--- ))", text, r"^ *(---|===|FAIL)"
            )
        }
        for name in (failed := re.findall(r"(?m)^ *--- FAIL: (\S+)", text)):
            report.fail(f"{package}::{name}", said.get(name, ""))
        if outcome == "FAIL" and not failed:
            report.fail(package, "\n".join(re.findall(r"(?m)^\S+\.go:\d+.*", output)) or text)
        if outcome == "FAIL" and "\npanic: " in text:
            report.doubt = "a panic ended a package's tests early"
    return len(parts) > 1


def _maven(output: str, report: Report) -> bool:
    totals = re.findall(r"(?m)^(?:\[\w+\] )?Tests run: (\d+), Failures: (\d+), Errors: (\d+), Skipped: (\d+)$", output)
    for ran, failures, errors, skipped in totals:
        report.tests_passed += int(ran) - int(failures) - int(errors) - int(skipped)
        report.tests_failed += int(failures) + int(errors)
    for name, error in re.findall(r"(?m)^\[ERROR\]   (\w+\.\w+)\S* (.*)", output) if totals else ():
        report.fail(name, error)
    if totals and re.search(r"(?m)^\[INFO\] .* SKIPPED$", output):
        report.doubt = "modules after the failing one were skipped"
    return bool(totals)


def _gradle(output: str, report: Report) -> bool:
    totals = re.findall(r"(?m)^(\d+) tests? completed, (\d+) failed(?:, (\d+) skipped)?", output)
    for ran, failed, skipped in totals:
        report.tests_passed += int(ran) - int(failed) - int(skipped or 0)
        report.tests_failed += int(failed)
    for head, body in _sections(r"^(\w.* > .*) FAILED$", output, r"^$(?!\n )") if totals else ():
        report.fail(head[1], body)
    return bool(totals)


_READERS: list[Callable[[str, Report], bool]] = [
    _pytest, _unittest, _node, _jest_or_vitest, _mocha, _cargo, _go, _maven, _gradle,
]  # fmt: skip


def read_diagnostics(output: str) -> Report:
    """A linter's or compiler's complaints, named without their line numbers, which any edit may move."""
    report, file, previous = Report(), "", ""
    for line in output.split("\n"):
        if found := re.match(
            r"(?:\[ERROR\] | {2}|vet: )?([^\s:(]+\.\w+)[:(]\[?(\d+)(?:[:,]\d+)?[\])]?:?(?: -)? (.+)", line
        ):
            if not found[3].startswith(("note:", "in ")):
                report.fail(f"{found[1]}: {re.sub(r'line [0-9]+', 'line N', found[3])}", f"at {found[1]}:{found[2]}")
        elif found := re.match(r" +(\d+):\d+ +((?:error|warning) .*)", line):
            report.fail(f"{file}: {' '.join(found[2].split())}", f"at {file}:{found[1]}")
        elif found := re.match(r" *--> ([^\s:]+):(\d+)", line):
            report.fail(f"{found[1]}: {previous}", f"at {found[1]}:{found[2]}")
        file, previous = line if re.fullmatch(r"\S+\.\w+", line) else file, line
    return report
