"""Errors whose message is written for the user: what happened, and what to do next."""

from collections.abc import Iterable

from pydantic import ValidationError


class DusError(Exception):
    status = 1


class UsageError(DusError):
    """Wrong usage or wrong settings."""

    status = 2


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that names the nearest known word, with a leading space; empty when none is near."""
    from difflib import get_close_matches

    nearest = get_close_matches(word, list(known), n=1)
    return f" Did you mean '{nearest[0]}'?" if nearest else ""


def describe(error: ValidationError) -> str:
    """One line, without the rejected values: they may be secrets."""
    problems = [(".".join(map(str, item["loc"])), item["msg"]) for item in error.errors()]
    return "; ".join(f"{place}: {message}" if place else message for place, message in problems)
