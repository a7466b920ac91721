"""A tool: who owns a path."""

from fnmatch import fnmatchcase
from pathlib import Path

from duscode.api import Args, Call, Read, Tool, ToolError


class OwnersArgs(Args):
    path: str


class CodeOwners(Tool[OwnersArgs]):
    name, args, concurrent = "code_owners", OwnersArgs, True
    description = "Who must review changes to a file."
    listing = "by_name"  # only its name is in the prompt, until the model asks for more

    def effects(self, args: OwnersArgs, call: Call) -> list[Read]:
        """A tool says what it would do, and the user's permission rules decide."""
        return [Read(_rules_file(call))]

    async def run(self, args: OwnersArgs, call: Call) -> str:
        if not (file := _rules_file(call)).is_file():
            raise ToolError("This project has no CODEOWNERS file.")
        path, owners = "/" + call.session.checkout.relative(call.path(args.path)), []
        for line in file.read_text("utf-8-sig").splitlines():
            pattern, *names = line.partition("#")[0].split() or [""]
            start = "/" if "/" in pattern.rstrip("/") else "*/"
            if pattern and any(fnmatchcase(path, start + pattern.strip("/") + end) for end in ("", "/*")):
                owners = names  # the last rule that matches wins
        return " ".join(owners) or f"Nobody owns {args.path}."


def _rules_file(call: Call) -> Path:
    github = call.session.checkout.root / ".github/CODEOWNERS"
    return (github if github.exists() else call.session.checkout.root / "CODEOWNERS").resolve()
