"""File mentions, images by path, the user's own commands, /review and /ask."""

from pathlib import Path

from duscode.api import Command, Option, Route, Rule, Session, Task, User, hook

IMAGE_ENDINGS = (".png", ".jpg", ".jpeg", ".gif", ".webp")


class Invoked:
    """What the header of one of the user's commands asks of the task that its text starts."""

    text = model = ""
    rule: Rule | None = None


@hook
async def before_message(session: Session, message: User) -> None:
    # A model writes a worker's messages, and must go through the gate to read a file.
    if not session.owner and ("@" in message.text or any(map(message.text.lower().__contains__, IMAGE_ENDINGS))):
        from duscode_prompts.mentions import attach

        await attach(session, message)


@hook
async def completions(session: Session, word: str) -> list[Option]:
    if not word.startswith("@"):
        return []
    from duscode_prompts.finding import options

    return await options(session, word)


@hook(trylast=True)  # so that a project's file never takes the place of another command
def commands(session: Session) -> list[Command]:
    from duscode_prompts import ask, own, review

    return [ask.COMMAND, review.COMMAND, *own.commands(session)]


@hook
def trusted_files(session: Session) -> list[Path]:
    from duscode_prompts.own import files_that_grant

    return files_that_grant(session)


@hook
def permission_rules(session: Session) -> Rule | None:
    return session.state(Invoked).rule


@hook(tryfirst=True)
def route(session: Session, task: Task | None, tier: str | None) -> Route | None:
    invoked = session.state(Invoked)
    named = task and not tier and invoked.model and task.message.text == invoked.text
    return Route(invoked.model, "the command names it") if named else None


@hook
def after_task(task: Task) -> None:
    if (invoked := task.session.state(Invoked)).text == task.message.text:
        invoked.text, invoked.model, invoked.rule = "", "", None
