"""What the model is told: a pure function of a branch of the log, kept up to date entry by entry."""

from duscode.messages import Entry, Message, Note, Omission, Prompt, Reply, Result, Summary, ToolCall, User

_TOKENS_PER_IMAGE = 1500
_LOST = "Duscode stopped before this call reported. It may or may not have run; check before repeating it."


def estimate_tokens(item: Message | Prompt | str) -> int:
    """Errs on the high side: code takes about one token for three characters."""
    match item:
        case str():
            return len(item.encode(errors="replace")) // 3 + 4
        case Prompt():
            return estimate_tokens(item.system + "".join(tool.model_dump_json() for tool in item.tools))
        case Reply():
            return estimate_tokens(item.text + item.thinking + "".join(f"{c.name}{c.args}" for c in item.calls))
        case Note():
            return estimate_tokens(item.text)
    text = item.for_model() if isinstance(item, User) else item.text
    return estimate_tokens(text) + _TOKENS_PER_IMAGE * len(item.images)


class Context:
    def __init__(self) -> None:
        self.prompt: Prompt | None = None
        self.messages: list[Message] = []  # only ever appended to; any other change makes a new list
        self.tokens = 0  # the provider's last count, plus an estimate for what came after
        self.estimate = 0  # of all of it, by length alone
        self.fixed = 0  # the last prompt's share, which stands for the next one until that is built
        self._open: list[ToolCall] = []
        self._results: dict[str, Result] = {}
        self._deferred: list[Note] = []  # nothing may stand between a call and its result

    @property
    def size(self) -> int:
        """`tokens`, unless a server counts far too few, as those do that leave out cached ones or cut the prompt."""
        return self.estimate if self.tokens * 2 < self.estimate else self.tokens

    def add(self, entry: Entry) -> None:
        match entry:
            case Result():
                self._results[entry.call] = entry
                if all(call.id in self._results for call in self._open):
                    self.settle()
            case Note() if self._open:
                self._deferred.append(entry)
            case Note() | User() | Reply():
                self.settle()
                self._append(entry)
            case Prompt():
                self.prompt, self.fixed = entry, estimate_tokens(entry)
                self._replace(self.messages)
            case Summary():
                self.settle()
                self.prompt = None
                kept = [message for message in self.messages if message.id >= entry.first_kept]
                while kept and isinstance(kept[0], Result):
                    del kept[0]
                self._replace([Note(text=entry.text), *kept])
            case Omission():
                self._replace([_without(message, entry.part) for message in self.messages])

    def settle(self) -> None:
        """Gives each open call exactly one result, in the order of the calls."""
        for call in self._open:
            self._append(
                self._results.get(call.id)
                or Result(id=self.messages[-1].id, text=_LOST, status="stopped", call=call.id, name=call.name)
            )
        for note in self._deferred:
            self._append(note)
        self._open, self._results, self._deferred = [], {}, []

    def _append(self, message: Message) -> None:
        self.messages.append(message)
        self.estimate += (tokens := estimate_tokens(message))
        if isinstance(message, Reply):
            self._open = message.calls
            if message.usage.input:
                self.tokens = message.usage.input + message.usage.output
                return
        self.tokens += tokens

    def _replace(self, messages: list[Message]) -> None:
        self.messages = list(messages)
        self.tokens = self.estimate = self.fixed + sum(map(estimate_tokens, messages))


def _without(message: Message, part: str) -> Message:
    if not getattr(message, part, None):
        return message
    if part == "opaque":
        return message.model_copy(update={"opaque": {}})
    return message.model_copy(update={"images": [], "text": f"{message.text}\n[image removed: the model refused it]"})
