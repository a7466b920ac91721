"""`/ask`: a side question. The model sees the conversation, and the conversation never sees the question."""

from typing import Annotated

from duscode.api import Args, Card, Command, DusError, Output, Reply, Request, Session, Takes, Text, User
from duscode_prompts.mentions import attach

_FRAME = "A side question. Answer it briefly, from what you know so far; call no tool, and leave the task as it is."


class AskArgs(Args):
    question: Annotated[str, Takes.TEXT]


async def _ask(session: Session, args: AskArgs) -> Output:
    question = User(text=args.question)
    await attach(session, question)
    question.text = f"{_FRAME}\n\n{question.text}"
    prompt, messages = session.log.context.prompt, list(session.log.context.messages)
    if messages and isinstance(last := messages[-1], Reply) and last.calls:  # they have no results yet
        running = "; ".join(f"{call.name} {str(call.args)[:300]}" for call in last.calls)
        del messages[-1]
        question.text += f"\n\n(You are waiting for: {running})"
    # The task's own model, prompt and tools, so that the provider's cache serves all but the question.
    model = await session.models.get(prompt.model if prompt else (await session.models.default()).model)
    messages.append(session.redactor.seal(question)[0])
    request = Request(model, prompt.system if prompt else _FRAME, messages, prompt.tools if prompt else (), "ask")
    answer = (await session.models.send(request, lambda kind, text: None)).text.strip()
    if not answer:
        raise DusError("The model cannot answer that without looking. Send it as a message instead.")
    card = Card(title="Side answer, not part of the conversation", body=[Text(text=answer, format="markdown")])
    return Output(view=card, data={"answer": answer})


COMMAND = Command("ask", "Ask a side question that leaves the task alone", _ask, AskArgs)
