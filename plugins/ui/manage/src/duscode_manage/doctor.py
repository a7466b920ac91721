"""dus doctor: what every plugin says of its own state."""

import shutil

from duscode.api import Args, Checklist, Command, Health, Output, Session


async def _doctor(session: Session, args: Args) -> Output:
    plugins, path = session.engine.plugins, session.env.get("PATH")
    checks = [Health("Plugins", True, f"{sum(not name.startswith('core') for name in plugins.loaded)} loaded")]
    for name, why in plugins.failed.items():
        checks.append(Health(f"Plugin {name}", False, f"{why}. Reinstall it, or run `dus plugins disable {name}`."))
    checks += [Health("Settings", False, warning) for warning in session.settings.warnings]
    for program in ("git", "bash"):
        found = shutil.which(program, path=path)
        detail = found or "not found. Install it with your package manager."
        checks.append(Health(program, bool(found), detail, "tools"))
    checks += await session.hooks.gather("health")
    checks.sort(key=lambda check: (True, None, False).index(check.ok))  # what needs mending is read last
    marks = {True: "done", False: "failed", None: "pending"}
    items = [(marks[check.ok], f"{check.title}: {check.detail}".rstrip(": ")) for check in checks]
    return Output(
        view=Checklist.model_validate({"items": items}),
        data=[check._asdict() for check in checks],
        status=int(any(check.ok is False for check in checks)),
    )


COMMAND = Command("doctor", "Check the set-up, and say how to fix what is wrong", _doctor)
