"""Google's Gemini models, through their native API."""

from duscode.api import Secret, Session, hook
from duscode.endpoints import Endpoint, Endpoints, Vendor

_DEPTHS = [
    (r"gemini-(1\.|2\.0)|gemma", ""),
    (r"gemini-2\.5-pro", "minimal low medium high max"),
    (r"gemini-2\.5", "none minimal low medium high max"),
    (r"gemini-3-pro", "low high"),
    (r"gemini-3(\.[0-6])?-flash", "minimal low medium high"),
    (r"gemini", "low medium high"),
]
_GEMINI = Vendor(
    "gemini",
    "https://generativelanguage.googleapis.com",
    preference=40,
    tiers=("gemini-3.5-flash-lite", "gemini-3.8-flash", "gemini-4-argon"),
    depths=_DEPTHS,
    other_key="GOOGLE_API_KEY",
    reports_limits=True,
)
_ENDPOINTS = Endpoints("gemini", "duscode_gemini.wire:GeminiWire", [_GEMINI], Vendor("", depths=_DEPTHS))


@hook
def providers(session: Session) -> list[Endpoint]:
    return _ENDPOINTS.of(session)


@hook
def secrets(session: Session) -> list[Secret]:
    return _ENDPOINTS.secrets(session)
