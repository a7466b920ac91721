"""Adds `html` and `settled` to the replies and views that a page is sent. It treats no other field as markup."""

from functools import lru_cache

from duscode.protocol import Json
from duscode_webui.markup import Growing, code, markdown


class Dresser:
    def __init__(self) -> None:
        self._replies: dict[str, Growing] = {}
        self._markdown = lru_cache(128)(markdown)  # a rewind or a branch shows the same replies again

    def dress(self, message: Json) -> Json:
        if "params" in message:
            return message | {"params": self._event(message["params"])}
        if not isinstance(result := message.get("result"), dict):
            return message
        if "live" in result:
            self._replies.pop(result["session"], None)
        more: Json = {
            key: [self._whole(event) for event in result[key]] for key in ("history", "questions") if key in result
        }
        more |= {"live": [self._event(event) for event in result["live"]]} if "live" in result else {}
        return message | {"result": self._whole(result) | more}

    def _event(self, event: Json) -> Json:
        if event["type"] == "text.streamed":
            settled, html = self._replies.setdefault(event["session"], Growing()).add(event["text"])
            return event | {"settled": settled, "html": html}
        if event["type"] in ("step.ended", "request.retried", "task.ended"):
            reply = self._replies.pop(event["session"], None)
            if reply and event["type"] == "step.ended" and (rest := reply.rest(event["text"])) is not None:
                return event | {"settled": rest, "calls": []}
        return self._whole(event)

    def _whole(self, event: Json) -> Json:
        if event.get("type") == "step.ended":
            return event | {"html": self._markdown(event["text"]), "calls": []}
        if isinstance(event.get("view"), dict):
            return event | {"view": _view(event["view"])}
        if "options" in event and "body" in event:
            return event | {"body": [_view(view) for view in event["body"]]}
        return event


def _view(view: Json) -> Json:
    match view:
        case {"view": "card", "body": body}:
            return view | {"body": [_view(one) for one in body]}
        case {"format": "markdown", "text": text}:
            return view | {"html": markdown(text)}
        case {"format": "code", "text": text, "language": language}:
            return view | {"html": code(text, language)}
    return view
