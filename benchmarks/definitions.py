"""Compares the index's definitions with those of Universal Ctags: definitions.py FOLDER… [--show LANGUAGE]"""

import argparse
import json
import re
import subprocess
from collections import Counter, defaultdict
from pathlib import Path

from duscode_index.indexer.reading import Reader
from duscode_index.standard import standard

CALLABLES_AND_TYPES = {"function", "method", "class", "struct", "union", "enum", "interface", "typedef"}
# What ctags calls the same things in some languages.
FURTHER_KINDS = {
    "Python": {"member"},
    "JavaScript": {"generator", "getter", "setter"},
    "TypeScript": {"generator", "alias"},
    "Go": {"func", "type", "talias", "methodSpec"},
    "Rust": {"macro", "module"},
    "Java": {"annotation"},
    "Kotlin": {"object", "typealias"},
    "C#": {"property"},
    "PHP": {"trait"},
    "Ruby": {"module", "singletonMethod", "alias"},
    "C": {"macro"},
    "C++": {"macro"},
    "SQL": {"table", "view", "index", "trigger", "procedure"},
}
# Ctags has no parser for Swift, so it is given patterns.
SWIFT = [
    "--langdef=Swift",
    "--map-Swift=+.swift",
    r"--regex-Swift=/^[ \t]*([a-z@A-Z_]+ )*func ([A-Za-z_][A-Za-z0-9_]*)/\2/f,function/",
    r"--regex-Swift=/^[ \t]*([a-z@A-Z_]+ )*(class|struct|enum|protocol|actor) ([A-Z][A-Za-z0-9_]*)/\3/c,class/",
]
SLACK = 3  # lines; ctags sometimes names the line of an annotation or a return type


def ctags(folder, paths):
    command = [
        "ctags",
        *SWIFT,
        "--map-TypeScript=+.tsx",
        "--output-format=json",
        "--fields=+n",
        "--extras=-{anonymous}",
    ]
    done = subprocess.run([*command, "-L-", "-f-"], cwd=folder, input="\n".join(paths).encode(), capture_output=True)
    return [json.loads(line) for line in done.stdout.decode(errors="replace").splitlines()]


def is_definition(tag, language):
    """Ctags takes object literals for classes, imported types for aliases, and parameters of lambdas for methods."""
    if (language, tag["kind"]) == ("JavaScript", "class"):
        return bool(re.search(r"\b(class|function)\b", tag["pattern"]))
    if (language, tag["kind"]) == ("TypeScript", "alias"):
        return bool(re.search(rf"\btype {re.escape(tag['name'])} *[<=]", tag["pattern"]))
    if language == "Kotlin" and tag["kind"] in ("method", "object"):
        return bool(re.search(rf"\b(fun|object)\b[^(]*\b{re.escape(tag['name'].strip('`'))}", tag["pattern"]))
    return True


def compare(folder, counts, show):
    reader = Reader(str(folder), [language._asdict() for language in standard()], [], "")
    files = [str(path.relative_to(folder)) for path in folder.rglob("*") if path.suffix in reader.languages]
    ours = {path: reader.definitions(path) for path in files if reader.kind(path).name in ("SOURCE", "TEST")}
    theirs = defaultdict(list)
    for tag in ctags(folder, ours):
        theirs[tag["path"]].append(tag)
    for path, definitions in ours.items():
        language = reader.languages[Path(path).suffix]["name"]
        count, kinds = counts[language], CALLABLES_AND_TYPES | FURTHER_KINDS.get(language, set())
        count["files"] += 1
        count["ours"] += len(definitions)
        lines = defaultdict(list)
        for definition in definitions:
            lines[definition.name.replace(" ", "")].append(definition.line)
        for tag in (tag for tag in theirs[path] if tag["kind"] in kinds and is_definition(tag, language)):
            name = tag["name"].replace(" ", "").rpartition(".")[2].strip("`")
            count["theirs"] += 1
            count["both"] += (found := any(abs(line - tag["line"]) <= SLACK for line in lines[name]))
            if show == language and not found:
                print(f"{folder / path}:{tag['line']}: {tag['kind']} {tag['name']}: {tag.get('pattern')}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--show", help="list what the index lacks in this language")
    args, counts = parser.parse_args(), defaultdict(Counter)
    for folder in args.folders:
        compare(folder.resolve(), counts, args.show)
    print(f"{'language':12}{'files':>7}{'index':>8}{'ctags':>8}{'of those, in the index':>24}")
    for language, n in sorted(counts.items()):
        print(f"{language:12}{n['files']:7}{n['ours']:8}{n['theirs']:8}{n['both'] / max(1, n['theirs']):24.1%}")


if __name__ == "__main__":
    main()
