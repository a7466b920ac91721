"""The scripted model."""

import inspect
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from duscode._kernel.context import estimate_tokens
from duscode.hooks import hook
from duscode.messages import Note, Reply, ToolCall, Usage, User
from duscode.providers import Provider, Request, Sink

#: Text, a call, a whole reply, an error to raise, or a function (plain or async) of the request that gives one.
Step = str | ToolCall | Reply | Exception | Callable[[Any], Any]


def call(tool: str, /, **args: Any) -> ToolCall:
    return ToolCall(id="", name=tool, args=args)


def reply(*parts: str | ToolCall) -> Reply:
    """Several calls, or text with calls, in one reply."""
    text = "".join(part for part in parts if isinstance(part, str))
    return Reply(text=text, calls=[part.model_copy() for part in parts if isinstance(part, ToolCall)])


class ScriptedModel(Provider):
    """The provider `scripted`. Steps get the script's replies in order, then `otherwise`."""

    name, preference = "scripted", 0

    def __init__(self) -> None:
        self.steps: deque[Step] = deque()
        self.otherwise: Step = "Done."
        self.side: Step = "A side reply."  # for summaries, titles and the like
        self.requests: list[Request] = []

    @hook
    def providers(self) -> list[Provider]:
        return [self]

    def script(self, *steps: Step) -> None:
        self.steps += steps

    @property
    def told(self) -> str:
        """All the text of the last request."""
        last = self.requests[-1]
        return "\n".join(
            [last.system, *(m.for_model() if isinstance(m, User | Note) else m.text for m in last.messages)]
        )

    async def default_model(self) -> str:
        return "model"

    async def complete(self, request: Request, sink: Sink) -> Reply:
        self.requests.append(request := replace(request, messages=list(request.messages)))
        step: Any = self.side if request.purpose != "step" else self.steps.popleft() if self.steps else self.otherwise
        step = step(request) if callable(step) else step
        step = await step if inspect.isawaitable(step) else step
        if isinstance(step, Exception):
            raise step
        answer = step.model_copy(deep=True) if isinstance(step, Reply) else reply(step)
        if answer.usage == Usage():
            read = sum(map(estimate_tokens, [request.system, repr(request.tools), *request.messages]))
            answer.usage = Usage(input=read, output=estimate_tokens(answer))
        sink("thinking", answer.thinking)
        sink("text", answer.text)
        return answer
