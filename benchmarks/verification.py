"""What the verification gate costs beside the checks themselves: python benchmarks/verification.py REPOSITORY

The repository is copied. Its own tests are not run: the check is a stand-in that takes no time.
"""

import shutil
import sys
import tempfile
import time
from pathlib import Path

from duscode.testing import Harness, call
from duscode_verify.reports import cleaned, read_diagnostics, read_tests

OURS = ("verify", "judgement", "memory", "journal", "scripts")
OTHERS = ("files", "shell", "modes", "guards", "sandbox", "undo")


def seconds_to_finish(repository: Path, plugins: tuple[str, ...], path: str, **settings: object) -> float:
    """From the model's last word to the report."""
    with tempfile.TemporaryDirectory() as scratch, Harness(Path(scratch)) as dus:
        shutil.copytree(repository, dus.repo, dirs_exist_ok=True, symlinks=True)
        dus.use(*plugins)
        dus.configure(mode="auto", checkRounds=0, **settings)
        said = []

        def last_word(request: object) -> str:
            said.append(time.perf_counter())
            return "Done."

        dus.run("Write it", call("write_file", path=path, content="x = 1\n"), last_word)
        return time.perf_counter() - said[0]


def main(repository: Path) -> None:
    cases = {
        "without these plugins": (OTHERS, "benchmark.txt", {}),
        "a document changed, so no check runs": (OTHERS + OURS, "benchmark.txt", {}),
        "a passing check": (OTHERS + OURS, "benchmark.py", {"checks": ["true"]}),
        "a failing check, rerun and run on the old files": (OTHERS + OURS, "benchmark.py", {"checks": ["false"]}),
    }
    for name, (plugins, path, settings) in cases.items():
        print(f"{name}: {1000 * seconds_to_finish(repository, plugins, path, **settings):.0f} ms")
    for count in (5_000, 50_000):
        sections = "".join(f"___ test_{n} ___\nE   assert {n} == 0\n\nt.py:{n}: Error\n" for n in range(count))
        names = "".join(f"FAILED t.py::test_{n} - assert\nPASSED t.py::test_ok_{n}\n" for n in range(count))
        output = f"{sections}=== short test summary info ===\n{names}{count} failed, {count} passed in 1.00s\n"
        began = time.perf_counter()
        report = read_tests(cleaned(output)) or read_diagnostics(output)
        print(f"reading {len(report.failures):,} failures: {1000 * (time.perf_counter() - began):.0f} ms")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
