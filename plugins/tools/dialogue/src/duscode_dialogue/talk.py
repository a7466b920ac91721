"""The ask_user, now and echo tools."""

from datetime import datetime
from typing import Self

from pydantic import Field, model_validator

from duscode.api import Args, Asked, Call, Effect, Option, Result, Tool


class AskArgs(Args):
    question: str
    options: list[str] = Field([], description="Two to four, the recommended one first; none for a free answer")

    @model_validator(mode="after")
    def _two_to_four(self) -> Self:
        if len(self.options) not in (0, 2, 3, 4):
            raise ValueError("give two to four options, or none")
        return self


class AskUser(Tool[AskArgs]):
    name, args = "ask_user", AskArgs
    description = "Ask the user when there is a real choice to make, instead of guessing."

    def effects(self, args: AskArgs, call: Call) -> list[Effect]:
        return []

    async def run(self, args: AskArgs, call: Call) -> Result | str:
        options = [Option(id=str(n), label=label, recommended=n == 1) for n, label in enumerate(args.options, 1)]
        answer = await call.session.ask(Asked(title=args.question, options=options, free_text=True, call=call.id))
        if answer is None:
            return "Nobody is here to answer. Take the safest reasonable choice, and say so in your report."
        chosen = [option.label for option in options if option.id == answer.option]
        said = ". ".join(filter(None, [*chosen, answer.text]))
        return Result(text=f"The user answered: {said}" if said else "The user gave no answer.", data={"answer": said})


class Now(Tool[Args]):
    name, args, concurrent = "now", Args, True
    description = "The local date and time."

    def effects(self, args: Args, call: Call) -> list[Effect]:
        return []

    async def run(self, args: Args, call: Call) -> str:
        now = datetime.now().astimezone()
        return f"{now.isoformat(timespec='seconds')} ({now:%A}, {now:%Z})"


class EchoArgs(Args):
    text: str


class Echo(Tool[EchoArgs]):
    name, args, concurrent = "echo", EchoArgs, True
    description = "Return the text unchanged."

    def effects(self, args: EchoArgs, call: Call) -> list[Effect]:
        return []

    async def run(self, args: EchoArgs, call: Call) -> str:
        return args.text
