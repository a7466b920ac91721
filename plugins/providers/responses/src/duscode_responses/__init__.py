"""Models behind the Responses API: OpenAI, xAI and compatible servers."""

from duscode.api import Secret, Session, hook
from duscode.endpoints import Endpoint, Endpoints, Vendor

_GPT = [
    (r"^gpt-[34]|-chat\b", ""),
    (r"^gpt-6-(sol|luna)", "none low medium high xhigh max"),
    (r"^gpt-([6-9]|\d\d)\b", "low medium high xhigh max"),
    (r"^gpt-5-pro", "high"),
    (r"^gpt-5.*-pro", "medium high xhigh"),
    (r"^gpt-5\.[6-9]", "none low medium high xhigh max"),
    (r"^gpt-5\.[2-5]", "none low medium high xhigh"),
    (r"^gpt-5(\.1)?-codex|^o\d", "low medium high"),
    (r"^gpt-5\.1", "none low medium high"),
    (r"^gpt-5", "minimal low medium high"),
]
_GROK = [
    (r"^grok-4\.20|non-reasoning|^grok-4(-|$)|^grok-code|^grok-[23](?!-mini)", ""),
    (r"^grok-4\.3", "none low medium high"),
    (r"^grok-(4\.[6-9]|[5-9])", "low medium high xhigh"),
    (r"^grok", "low medium high"),
]
_VENDORS = [
    Vendor("openai", "https://api.openai.com/v1", 30, ("gpt-6-luna", "gpt-6.2-sol", "gpt-6.3-astra"), _GPT),
    Vendor("xai", "https://api.x.ai/v1", 50, ("grok-4.3", "grok-4.7", "grok-4.7"), _GROK),
]
_ENDPOINTS = Endpoints("responses", "duscode_responses.wire:ResponsesWire", _VENDORS, Vendor("", depths=_GPT + _GROK))


@hook
def providers(session: Session) -> list[Endpoint]:
    return _ENDPOINTS.of(session)


@hook
def secrets(session: Session) -> list[Secret]:
    return _ENDPOINTS.secrets(session)
