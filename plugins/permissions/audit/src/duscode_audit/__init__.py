"""Records every operation: its mode, what allowed or refused it, and how it ended."""

from duscode.api import Call, Command, Launch, hook


@hook
def before_call(call: Call) -> None:
    """What cannot be recorded does not run, so the file is opened first."""
    from duscode_audit.trail import Trail

    call.session.state(Trail).begin(call)


@hook
def confine(launch: Launch) -> None:
    if launch.call:
        from duscode_audit.trail import Trail

        launch.call.session.state(Trail).launches[launch.call] = launch


@hook
def after_call(call: Call) -> None:
    from duscode_audit.trail import Trail

    call.session.state(Trail).end(call)


@hook
def commands() -> Command:
    from duscode_audit.showing import AUDIT

    return AUDIT
