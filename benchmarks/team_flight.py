"""How well requests are matched with work in flight: hits and false alarms.

    python benchmarks/team_flight.py [CASES.jsonl] [-v]

First on the model-labelled requests beside this file. Then, given SWE-bench cases with `package`, `request` and
`files`, on real issues: every other issue of a project stands for a branch, with its title as the commit's subject and
its fix as the files. The text below such an issue's title should hit its branch; the other issues should hit none.
"""

import json
import sys
from collections import Counter, defaultdict
from pathlib import Path

from duscode_team.flight import Work
from duscode_team.matching import best_matches

TUNED = ("shop", "chat")


def labelled():
    projects = defaultdict(lambda: ([], []))
    for line in Path(__file__).with_name("team_requests.txt").read_text().splitlines():
        mark, text = line[0], line[2:]
        if mark == "=":
            works, requests = projects[text]
        elif mark == "@":
            branch, subjects, files = text.split(" | ")
            works.append(Work("branch", subjects.split("; "), branch, files=files.split()))
        elif mark in "+-":
            requests.append((text, works[-1] if mark == "+" else None))
    return projects


def issues(path):
    projects = defaultdict(lambda: ([], []))
    for case in map(json.loads, Path(path).read_text().splitlines()):
        (works, requests), (title, _, body) = projects[case["package"]], case["request"].partition("\n")
        if len(requests) % 2:
            requests.append((case["request"], None))
        else:
            works.append(Work("branch", [title], files=case["files"]))
            requests.append((body, works[-1]))
    return projects


def measure(title, projects):
    counts = Counter()
    for works, requests in projects:
        for request, wanted in requests:
            found = next((work for _, work in best_matches(request, works)), None)
            counts[bool(wanted), found is wanted] += 1
            if "-v" in sys.argv and found is not wanted:
                print("  missed" if wanted else "  false alarm", repr(request[:90]), found and found.title)
    hits, alarms = counts[True, True], counts[False, False]
    print(
        f"{title}: {hits} hits of {hits + counts[True, False]}; {alarms} false alarms of {alarms + counts[False, True]}"
    )


if __name__ == "__main__":
    measure("Labelled, used for tuning", [one for name, one in labelled().items() if name in TUNED])
    if "--tuning" not in sys.argv:
        measure("Labelled, held out", [one for name, one in labelled().items() if name not in TUNED])
        for cases in (word for word in sys.argv[1:] if not word.startswith("-")):
            measure("Real issues, used for tuning", [one for name, one in issues(cases).items() if name != "django"])
            measure("Real issues, held out (Django)", [issues(cases)["django"]])
