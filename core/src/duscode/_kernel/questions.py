"""Approvals and questions that wait for the user. They outlive the UI that first showed them."""

import os
from typing import TYPE_CHECKING

import anyio

from duscode.errors import UsageError
from duscode.events import Answer, Answered, Asked

if TYPE_CHECKING:
    from duscode._kernel.session import Session


class Questions:
    def __init__(self, session: "Session") -> None:
        self._session = session
        self._answers: dict[str, Answer] = {}
        self._answered: dict[str, anyio.Event] = {}
        self.waiting: dict[str, Asked] = {}

    async def ask(self, question: Asked) -> Answer:
        question = self._session.redactor.seal(question)[0]
        id = question.id = os.urandom(6).hex()
        self.waiting[id], self._answered[id] = question, anyio.Event()
        try:
            self._session.emit(question)
            await self._answered[id].wait()
            return self._answers[id]
        finally:
            del self.waiting[id], self._answered[id]
            answer = self._answers.pop(id, None)
            shown = Answer() if answer and question.secret else answer
            self._session.emit(Answered(id=id, title=question.title, answer=shown))

    def answer(self, id: str, answer: Answer) -> bool:
        """False when the question is already closed."""
        if id not in self.waiting or id in self._answers:
            return False
        if answer.option and answer.option not in [option.id for option in self.waiting[id].options]:
            raise UsageError(f"'{answer.option}' is not one of the options.")
        self._answers[id] = answer
        self._answered[id].set()
        return True
