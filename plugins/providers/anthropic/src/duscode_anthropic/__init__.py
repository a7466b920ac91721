"""Models behind the Messages API: Anthropic and compatible servers."""

from duscode.api import Secret, Session, hook
from duscode.endpoints import Endpoint, Endpoints, Vendor

_CLAUDE = [
    (r"claude-3-(?!7)", ""),
    (r"claude-(fable|mythos|opus-5-\d\b|opus-[6-9])", "low medium high xhigh max"),
    (r"claude-\w+-4-6", "none low medium high max"),
    (r"claude", "none low medium high xhigh max"),
]
_ANTHROPIC = Vendor(
    "anthropic",
    "https://api.anthropic.com",
    preference=20,
    tiers=("claude-haiku-5-5", "claude-sonnet-5-6", "claude-opus-5-6"),
    depths=_CLAUDE,
    reports_limits=True,
)
_ENDPOINTS = Endpoints("anthropic", "duscode_anthropic.wire:MessagesWire", [_ANTHROPIC], Vendor("", depths=_CLAUDE))


@hook
def providers(session: Session) -> list[Endpoint]:
    return _ENDPOINTS.of(session)


@hook
def secrets(session: Session) -> list[Secret]:
    return _ENDPOINTS.secrets(session)
