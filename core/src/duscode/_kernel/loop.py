"""The task loop. It names no feature: all that is not asking the model and running its calls is a hook."""

from typing import Any

import anyio

from duscode._kernel.calls import run_calls
from duscode._kernel.process import end_marked
from duscode._kernel.prompt import freeze_prompt
from duscode._kernel.settings import CoreSettings
from duscode._kernel.steps import take_step
from duscode._kernel.task import Task
from duscode.errors import DusError
from duscode.events import Finding, MessagesReturned, TaskEnded, TaskStarted
from duscode.hooks import Continue, Stop
from duscode.messages import Note

MAX_ROUNDS = 20  # a backstop for a plugin that always answers `Continue`


async def run_task(task: Task) -> TaskEnded:
    with task._cancel:
        try:
            await _work_to_limit(task)
        except Stop as stop:
            task.outcome, task.reason = stop.outcome, str(stop)
        except DusError as error:
            task.outcome, task.reason, task.error_status = "error", str(error), error.status
        except Exception as error:
            where = task.session.engine.record_crash("the kernel", error, task.session.redactor)
            task.outcome, task.reason = "error", f"Duscode failed: {error!r}{where}"
    if task._cancel.cancelled_caught:
        task.outcome, task.reason = "stopped", "Stopped."
    with anyio.CancelScope(shield=True):
        await _wind_up(task)
    return task.report()


async def _work_to_limit(task: Task) -> None:
    try:
        await _work(task)
    except Stop as stop:
        if stop.outcome == "limit" and task.steps:  # what it leaves behind is judged all the same
            task.outcome = "limit"
            answers = await task.session.hooks.gather("before_finish", task=task)
            task.findings = [answer for answer in answers if isinstance(answer, Finding)]
        raise


async def _work(task: Task) -> None:
    session = task.session
    session.emit(TaskStarted(text=task.message.text))
    session.refresh()
    task.step_limit = session.settings(CoreSettings).max_turns  # as the files are now
    task.message = await session.add_message(task.message)
    await session.models.choose(task)
    await freeze_prompt(task)
    await _consult(task, "before_task")
    for _ in range(MAX_ROUNDS):
        while True:
            await session.inbox.deliver(task)
            await _consult(task, "before_step")
            _count_step(task)
            reply = await take_step(task)
            await run_calls(session, reply.calls)
            if not reply.calls and not await session.inbox.deliver(task):
                break
        answers = await _consult(task, "before_finish")
        task.findings = [answer for answer in answers if isinstance(answer, Finding)]
        if not any(isinstance(answer, Continue) for answer in answers):
            return
    raise Stop(f"The task was sent round again {MAX_ROUNDS} times without finishing.")


async def _consult(task: Task, hook: str) -> list[Any]:
    session = task.session
    answers = await session.hooks.gather(hook, until=Stop, task=task)
    for answer in answers:
        match answer:
            case Stop():
                raise answer
            case Note(text=text) | Continue(note=text):
                session.note(text)
    if reason := await session.hooks.blocker():
        raise Stop(reason, "error")
    return answers


def _count_step(task: Task) -> None:
    if task.step_limit and task.steps >= task.step_limit:
        if task.carried_on:
            raise Stop(f"Stopped at the turn limit, after {task.steps} steps. Continue with -c, or raise --max-turns.")
        task.session.notify(f"Reached the turn limit of {task.step_limit} steps; carrying on once.")
        task.session.note("You reached the turn limit, and get as many steps once more. Work towards a finish.")
        task.carried_on, task.step_limit = True, task.step_limit * 2
    task.steps += 1


async def _wind_up(task: Task) -> None:
    session = task.session
    session.log.context.settle()
    if not task.id:  # it ended before its message was logged
        session.emit(MessagesReturned.of(task.message))
    await task.close()
    if task.outcome == "stopped" and session.ran_commands:
        end_marked(f"{session.id}/task/")
    try:
        await session.hooks.gather("after_task", task=task)
        await anyio.to_thread.run_sync(session.log.sync)
    except (DusError, Stop, OSError) as error:
        session.notify(str(error), "error")
