"""A habit: a change to the code comes with a line in the changelog."""

from duscode.api import Continue, Finding, Task, hook

CHANGELOG = "CHANGELOG.md"


class Reminder:
    given = False


@hook
def before_finish(task: Task) -> Finding | Continue | None:
    code = [path for path in task.files if not path.endswith(".md") and "test" not in path]
    if not code or not (task.session.checkout.root / CHANGELOG).exists():
        return None
    if CHANGELOG in task.files:
        return Finding(title="Changelog", status="passed", detail="has a new entry")
    reminder = task.state(Reminder)
    if reminder.given:
        return Finding(title="Changelog", status="failed", detail=f"nothing says why {min(code)} changed")
    reminder.given = True
    return Continue(f"Add a line about this change to {CHANGELOG}.")
