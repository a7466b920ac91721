"""Models behind the Chat Completions API: DeepSeek, OpenRouter and any compatible server."""

from duscode.api import Secret, Session, hook
from duscode.endpoints import Endpoint, Endpoints, Vendor

_VENDORS = [
    Vendor("custom", preference=10),
    Vendor(
        "deepseek",
        "https://api.deepseek.com",
        preference=60,
        tiers=("deepseek-flash", "deepseek-flash", "deepseek-v4-pro"),
        depths=[("", "none low high max")],
        reports_limits=True,
    ),
    Vendor(
        "openrouter",
        "https://openrouter.ai/api/v1",
        preference=70,
        tiers=("anthropic/claude-haiku-5.5", "anthropic/claude-sonnet-5.6", "anthropic/claude-opus-5.6"),
        reports_limits=True,
    ),
]
_ENDPOINTS = Endpoints("chat", "duscode_chat.wire:ChatWire", _VENDORS, Vendor(""))


@hook
def providers(session: Session) -> list[Endpoint]:
    return _ENDPOINTS.of(session)


@hook
def secrets(session: Session) -> list[Secret]:
    return _ENDPOINTS.secrets(session)
