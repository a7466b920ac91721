"""Keeps waiting messages in a file, so that each outlives a crash and is still delivered only once."""

import json

from pydantic import ValidationError

from duscode.api import Event, Letter, MessageLeft, Record, Session, UsageError, User
from duscode.storage import read_json, write_atomically
from duscode_steering import queue_file


class Kept(Record):
    id: str
    message: User
    #: The log's last entry while it was known to wait. Its words in a later entry mean that it was delivered.
    since: int


def keeper(session: Session) -> "Keeper":
    return session.state(Keeper, lambda: Keeper(session))


class Keeper:
    def __init__(self, session: Session) -> None:
        self._session, self._file = session, queue_file(session)
        self._starting: Kept | None = None  # out of the queue, and perhaps not yet in the log
        self._lent: list[User] = []  # taken out as bare text, for the message box
        self._restoring = False

    def restore(self) -> None:
        session = self._session
        try:
            kept = [Kept.model_validate(one) for one in read_json(self._file).get("messages", [])]
        except (UsageError, ValidationError, TypeError):
            aside = self._file.rename(self._file.with_suffix(".unread"))
            session.notify(f"The saved queue could not be read. It is kept as {aside}.", "warning")
            return
        if waiting := self._undelivered(kept):
            session.inbox.letters += [Letter(one.message, "queue", one.id, held=True) for one in waiting]
            self._restoring = True  # opening a session writes nothing
            session.inbox.announce()
            self._restoring = False
            session.notify(f"{len(waiting)} queued message(s) wait from before. `queue` lists them.")

    def follow(self, event: Event) -> None:
        session, inbox = self._session, self._session.inbox
        if isinstance(event, MessageLeft):
            if event.fate == "started":
                message = next(letter.message for letter in inbox.letters if letter.id == event.id)
                self._starting = Kept(id=event.id, message=session.redactor.seal(message)[0], since=session.log.leaf)
            return
        if event.type == "task.ended":
            starting, self._starting = self._starting, None
            if not starting:
                return
            if not inbox.senders and self._undelivered([starting]):  # it was handed back, but to nobody
                inbox.letters.insert(0, Letter(starting.message, "queue", starting.id, held=True))
                inbox.announce()
        if not self._restoring:
            self._save()

    def lend(self, letter: Letter) -> str:
        """Takes a message out of the queue. If its words come back, so do its attachments."""
        self._lent += [letter.message] * bool(letter.message.attachments or letter.message.images)
        self._session.inbox.remove(letter)
        return letter.message.text

    def reattach(self, message: User) -> None:
        if lent := next((one for one in self._lent if one.text.strip() in message.text), None):
            self._lent.remove(lent)
            message.attachments += [one for one in lent.attachments if one not in message.attachments]
            message.images += [one for one in lent.images if one not in message.images]

    def _save(self) -> None:
        session = self._session
        kept = [Kept(id=one.id, message=one.message, since=session.log.leaf) for one in session.inbox.letters]
        kept = [self._starting, *kept] if self._starting else kept
        try:
            if kept:
                data = {"version": 1, "messages": [session.redactor.seal(one)[0].model_dump() for one in kept]}
                write_atomically(self._file, json.dumps(data).encode(), private=True, sync=False)
            else:
                self._file.unlink(missing_ok=True)
        except OSError as error:
            session.notify(f"The queue is not saved to {self._file}: {error.strerror}.", "warning", once=True)

    def _undelivered(self, kept: list[Kept]) -> list[Kept]:
        said = [entry for entry in self._session.log.entries.values() if isinstance(entry, User)]
        waiting = []
        for one in kept:
            if found := next(
                (entry for entry in said if entry.id > one.since and entry.text == one.message.text), None
            ):
                said.remove(found)
            else:
                waiting.append(one)
        return waiting
