"""Reads a provider's error. Statuses mislead (a bad key can be a 400), so the wording counts too."""

import json
import re
import time
from collections.abc import Mapping
from typing import Any

from duscode.providers import DEPTHS, ProviderError

_WINDOW = (
    r"tokens > (\d+) maximum|context limit: \d+ \+ \d+ > (\d+)|maximum (?:context|prompt|model) length (?:is|of) (\d+)"
    r'|tokens allowed \(?(\d+)|n_ctx\\?"?: ?(\d+)|context size \((\d+) tokens|context length of only (\d+)'
    r"|configured limit of (\d+) tokens"
)
_OVERFLOW = (
    r"context_length_exceeded|exceed_context_size|exceeded max context|request_too_large|(prompt|input) is too long"
    r"|(longer than|greater than|exceeds) the (available |model's )?context|context size has been exceeded"
)
#: The prompt's size, where a refusal counts the output cap against the window too.
_PROMPT_BESIDE_CAP = r"context limit: (\d+) \+|request has (\d+) input tokens|\((\d+) in the messages"
_CEILING = (
    r"max_tokens: \d+ > (\d+)|at most (\d+) (?:completion|output) tokens|max_tokens is \[1, (\d+)\]"
    r"|max_(?:output_|completion_)?tokens.{0,80}?(?:<=|less than or equal to) `?(\d+)"
)
_ABOVE_CEILING = r"maxOutputTokens.{0,120}?to (\d+) \(exclusive\)|from 1 \(inclusive\) to (\d+) \(exclusive\)"
_AUTH = r"API_KEY_INVALID|API key expired|(incorrect|invalid)[ _](x-)?api[ _-]key"
_QUOTA = (
    r"insufficient_quota|insufficient (balance|credits)|credit balance is too low|billing_(error|hard_limit)"
    r'|"quotaId": "\w*PerDay|free-models-per-day|reached your specified (workspace )?API usage limits'
    r"|used all available credits"
)
_IMAGES = r"image|multimodal|mmproj"
_OPAQUE = (
    r"reasoning_content|reasoning_details|signature|encrypted[_ ]content|of type 'reasoning'|required 'reasoning' item"
    r"|Item with id .* not found|`(redacted_)?thinking` blocks?"
)
_DEPTH = r"effort|thinking|reasoning"
_NEVER_HEALS = r"--jinja"
#: What an error inside a stream would have been as a response.
_STATUS_OF = {
    "invalid_request_error": 400, "invalid_prompt": 400, "authentication_error": 401, "permission_error": 403,
    "not_found_error": 404, "rate_limit_error": 429, "rate_limit_exceeded": 429,
}  # fmt: skip


def failure(status: int, body: Any, headers: Mapping[str, str] | None = None) -> ProviderError:
    """`status` is 200 for an error inside a stream, which then goes by its own code."""
    body = body[0] if isinstance(body, list) and body else body
    whole = (body if isinstance(body, str) else json.dumps(body))[:20_000]
    detail = body.get("error") or body if isinstance(body, dict) else body
    if isinstance(detail, dict):
        if status == 200:
            code = str(detail.get("code"))
            named = _STATUS_OF.get(code) or _STATUS_OF.get(str(detail.get("type")), 200)
            status = int(code) if re.fullmatch(r"[45]\d\d", code) else named
        upstream = detail["metadata"].get("raw") if isinstance(detail.get("metadata"), dict) else None
        detail = f"{detail.get('message') or detail.get('detail') or whole}{f': {upstream}' if upstream else ''}"
    elif page := re.search(r"<title>(.{1,200}?)</title>", whole, re.IGNORECASE | re.DOTALL):
        detail = page[1]
    said = " ".join(str(detail or "")[:2000].split())[:500].rstrip(".") or "no reason given"
    said = f"The provider reported: {said}." if status == 200 else f"The provider answered {status}: {said}."
    error = _classified(status, said, whole, headers or {})
    error.http_status = status
    return error


def _classified(status: int, said: str, whole: str, headers: Mapping[str, str]) -> ProviderError:
    def found(pattern: str) -> re.Match[str] | None:
        return re.search(pattern, whole, re.IGNORECASE)

    def number(pattern: str) -> int | None:
        return int(match[match.lastindex or 0]) if (match := found(pattern)) else None

    if (window := number(_WINDOW)) or found(_OVERFLOW):
        advice = "The conversation no longer fits: start a new session, or use a larger window."
        room = window - prompt if window and (prompt := number(_PROMPT_BESIDE_CAP)) else None
        return ProviderError(f"{said} {advice}", "context_overflow", window=window or None, room=room)
    if (ceiling := number(_CEILING) or (number(_ABOVE_CEILING) or 1) - 1) and status != 429:
        return ProviderError(f"{said} Lower `maxOutput`.", "output_cap", ceiling=ceiling)
    if status == 401 or found(_AUTH):
        return ProviderError(said, "auth")
    if status == 402 or found(_QUOTA):
        return ProviderError(f"{said} Add credit or wait for the quota, or choose another model with -m.", "quota")
    if status == 403:
        return ProviderError(f"{said} Check what the key may use, or choose another model with -m.")
    if status == 429:
        return ProviderError(said, "rate_limit", _retry_after(headers, number(r'"retryDelay": "(\d+)')))
    if status in (400, 404, 413, 415, 422, 500) and found(_IMAGES) and not found("model_not_found"):
        return ProviderError(said, "images")
    if status in (400, 404) and found(_OPAQUE):
        return ProviderError(said, "opaque")
    if status in (400, 422) and found(_DEPTH):
        listed = found(r"(?:Supported (?:levels|values)|must be one of|Input should be)(.{1,120})")
        return ProviderError(said, depths=[d for d in DEPTHS if listed and re.search(rf"\b{d}\b", listed[1])])
    passing = (status in (200, 408, 409) or status >= 500) and not found(_NEVER_HEALS)
    if headers.get("x-should-retry", str(passing).lower()) == "true":
        return ProviderError(said, "transient", _retry_after(headers, None))
    if status == 404 or status < 400:
        said += " Check the base URL, and the model's name against `dus models`."
    return ProviderError(said)


def _retry_after(headers: Mapping[str, str], otherwise: float | None) -> float | None:
    for name, scale in (("retry-after-ms", 1000), ("retry-after", 1)):
        if re.fullmatch(r"\d+(\.\d+)?", headers.get(name, "")):
            return float(headers[name]) / scale
    from email.utils import mktime_tz, parsedate_tz

    date = parsedate_tz(headers.get("retry-after", ""))
    return max(0.0, mktime_tz(date) - time.time()) if date else otherwise
