"""The project's own secret scanner settles what the built-in scan is unsure of."""

import json
import re
import shutil
from contextlib import suppress

from duscode.api import Session, hook
from duscode.contracts import Checks, Explanation, FailedCheck
from duscode_judgement.common import listed

_SCANNER = r"(?i)gitleaks|trufflehog|ggshield|secretlint|(detect|git|scan|check)\W?secrets|secrets?\W?(scan|check)"
#: For scanners that only CI or pre-commit names. These read the working files and call no service.
_COMMANDS = {
    "gitleaks": "gitleaks detect --no-git --redact",
    "trufflehog": "trufflehog filesystem . --fail --no-verification --no-update",
    "git-secrets": "git secrets --scan --untracked",
}


@hook
async def explain_failure(session: Session, failure: FailedCheck) -> Explanation | None:
    if failure.kind != "secrets" or not (checks := session.service(Checks)):
        return None
    # A scanner that this very change set up or tuned vouches for nothing.
    if any(re.search(f"{_SCANNER}|secrets\\.baseline", change.path + change.diff) for change in failure.changes):
        return None
    if not (command := _scanner(session)):
        return None
    run = await checks.run(command)
    if run.exit_code == 0:
        return Explanation("checked", f"{listed(failure.failures)}: not a secret (checked by {command})")
    return None


def _scanner(session: Session) -> str | None:
    root = session.checkout.root

    def text(pattern: str) -> str:
        return "\n".join(file.read_text("utf-8-sig", "replace") for file in root.glob(pattern) if file.is_file())

    found = [command for command in session.settings.values.get("checks") or () if re.search(_SCANNER, command)]
    with suppress(ValueError, KeyError, TypeError, AttributeError):
        scripts = json.loads(text("package.json"))["scripts"].items()
        found += [f"npm run {n}" for n, line in scripts if re.fullmatch(r"[\w:-]+", n) and _only_scans(n, line)]
    for program, file in (("make", "Makefile"), ("just", "justfile")):
        recipes = re.findall(r"(?m)^([\w-]+):\s*\n((?:[ \t]+.*\n?)+)", text(file))
        found += [f"{program} {name}" for name, lines in recipes if _only_scans(name, lines)]
    automation = "\n".join(map(text, (".github/workflows/*.y*ml", ".gitlab-ci.yml", ".pre-commit-config.yaml")))
    scripts = re.findall(
        r"(?m)(?:run:|entry:|^\s*-) +((?:(?:bash|sh|node|python3?) )?[\w.-]*/[\w./-]+)\s*$", automation
    )
    found += [line for line in scripts if re.search(_SCANNER, line) and (root / line.split()[-1]).is_file()]
    path = session.env.get("PATH")
    found += [line for name, line in _COMMANDS.items() if name in automation and shutil.which(name, path=path)]
    return str(found[0]) if found else None


def _only_scans(name: str, script: str) -> bool:
    """A release script may scan too, and must not be run for that."""
    return bool(re.search(_SCANNER, f"{name} {script}")) and not re.search(r"[;&|\n]", script.strip())
