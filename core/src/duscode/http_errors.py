"""Reads a provider's error. Statuses mislead (a bad key can be a 400), so the wording counts too."""

import json
import re
import time
from collections.abc import Mapping
from typing import Any

from duscode.providers import ProviderError

_WINDOW = (
    r"tokens > (\d+) maximum|context limit: \d+ \+ \d+ > (\d+)|maximum (?:context|prompt) length is (\d+)"
    r'|tokens allowed \((\d+)\)|n_ctx"?: (\d+)'
)
_OVERFLOW = r"context_length_exceeded|exceed_context_size|exceeded max context|(longer than|exceeds) the context"
_CEILING = r"max_tokens: \d+ > (\d+)|at most (\d+) completion tokens|max_tokens is \[1, (\d+)\]"
_AUTH = r"API_KEY_INVALID|(incorrect|invalid)[ _](x-)?api[ _-]key"
_QUOTA = r"insufficient_quota|insufficient (balance|credits)|credit balance is too low"
_IMAGES = r"image|multimodal|mmproj"
_OPAQUE = r"reasoning_content|reasoning_details|signature|encrypted_content|of type 'reasoning'"
_NEVER_HEALS = r"--jinja"


def failure(status: int, body: Any, headers: Mapping[str, str] | None = None) -> ProviderError:
    """`status` is 200 for an error inside a stream, which then goes by its own code."""
    headers, whole = headers or {}, body if isinstance(body, str) else json.dumps(body)
    detail = body.get("error") or body if isinstance(body, dict) else body
    if isinstance(detail, dict):
        code = str(detail.get("code"))
        status = int(code) if status == 200 and re.fullmatch(r"[45]\d\d", code) else status
        detail = detail.get("message") or detail.get("detail") or whole
    said = " ".join(str(detail).split())[:500].rstrip(".") or "no reason given"
    said = f"The provider reported: {said}." if status == 200 else f"The provider answered {status}: {said}."

    def found(pattern: str) -> re.Match[str] | None:
        return re.search(pattern, whole, re.IGNORECASE)

    def number(pattern: str) -> int | None:
        return int(match[match.lastindex or 0]) if (match := found(pattern)) else None

    if number(_WINDOW) or found(_OVERFLOW):
        advice = "The conversation no longer fits: start a new session, or use a larger window."
        return ProviderError(f"{said} {advice}", "context_overflow", window=number(_WINDOW))
    if ceiling := number(_CEILING):
        return ProviderError(said, "output_cap", ceiling=ceiling)
    if status == 401 or found(_AUTH):
        return ProviderError(f"{said} Check the provider's API key.", "auth")
    if status == 402 or found(_QUOTA):
        return ProviderError(f"{said} Add credit, or choose another model with -m.", "quota")
    if status == 429:
        return ProviderError(said, "rate_limit", _retry_after(headers, number(r'"retryDelay": "(\d+)')))
    if status in (400, 413, 415, 422, 500) and found(_IMAGES):
        return ProviderError(said, "images")
    if status == 400 and found(_OPAQUE):
        return ProviderError(said, "opaque")
    passing = (status in (200, 408, 409) or status >= 500) and not found(_NEVER_HEALS)
    if headers.get("x-should-retry", str(passing).lower()) == "true":
        return ProviderError(said, "transient", _retry_after(headers, None))
    if status == 404 or status < 400:
        said += " Check the model's name and the base URL, which often ends in /v1."
    return ProviderError(said)


def _retry_after(headers: Mapping[str, str], otherwise: float | None) -> float | None:
    for name, scale in (("retry-after-ms", 1000), ("retry-after", 1)):
        if re.fullmatch(r"\d+(\.\d+)?", headers.get(name, "")):
            return float(headers[name]) / scale
    from email.utils import mktime_tz, parsedate_tz

    date = parsedate_tz(headers.get("retry-after", ""))
    return max(0.0, mktime_tz(date) - time.time()) if date else otherwise
