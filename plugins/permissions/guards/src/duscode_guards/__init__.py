"""What always asks and what never runs, in every mode; secret files; and the vault."""

from pathlib import Path

from duscode.api import Call, Command, Launch, Read, Rule, Run, Secret, Service, Session, Settings, hook
from duscode.contracts import Guards
from duscode.effects import only_reads


@hook
def settings_models() -> type[Settings]:
    from duscode_guards.settings import GuardSettings

    return GuardSettings


@hook
def services() -> Service:
    def make(session: Session) -> Guards:
        from duscode_guards.files import SecretFiles

        return SecretFiles(session)

    return Service(Guards, make)


@hook
def permission_rules() -> Rule:
    from duscode_guards.lists import guard

    return guard


@hook
def secrets(session: Session) -> list[Secret]:
    from duscode_guards.values import known_values

    return [Secret(value, withhold=False) for value in known_values(session)]


@hook
def commands() -> list[Command]:
    from duscode_guards.vault import COMMANDS

    return COMMANDS


@hook
async def before_call(call: Call) -> None:
    """A command that searches a whole folder may print a secret file, so what those hold is masked first."""
    sweeps = any(isinstance(effect, Read) and effect.depth == "tree" and effect.by for effect in call.effects)
    if sweeps and (guards := call.session.service(Guards)):
        from duscode_guards.values import values_in

        root = call.session.checkout.root
        call.session.redactor.add(values_in([path for path in await guards.secret_places() if root in path.parents]))


@hook
def trusted_files(session: Session) -> Path | None:
    from duscode.git import names_programs

    config = session.project.git_dir and session.project.git_dir / "config"
    return config if config and names_programs(config) else None


@hook
async def confine(session: Session, launch: Launch) -> None:
    """`git status` counts as reading only while the repository cannot make it start a program."""
    call = launch.call
    if call and not call.approved and call.origin != "user" and launch.sandbox != "none":
        folders = {e.folder for e in call.effects if isinstance(e, Run) and e.argv[:1] == ("git",)}
        if folders and only_reads(call.effects):
            from duscode.git import disarming

            for folder in folders:
                launch.env = {**launch.env, **await disarming(session, folder, launch.env)}


@hook
def after_call(call: Call) -> None:
    """With the user's consent, a call may have made a secret file or added one to git."""
    if call.approved or call.origin == "user":
        from duscode_guards.files import Scan, Untracked

        (call.task or call.session).state(Scan).found = None
        call.session.state(Untracked).clear()
