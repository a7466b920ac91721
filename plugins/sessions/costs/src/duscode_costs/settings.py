"""The plugin's settings."""

from typing import Any

from pydantic import Field, field_validator

from duscode.api import (
    Group,
    Settings,
)


class OwnPrice(Group):
    """US dollars for a million tokens."""

    input: float = Field(ge=0, allow_inf_nan=False)
    output: float = Field(ge=0, allow_inf_nan=False)
    cache_read: float | None = Field(None, ge=0, allow_inf_nan=False)
    cache_write: float | None = Field(None, ge=0, allow_inf_nan=False)


class CostSettings(Settings):
    budget: float = Field(0, ge=0, le=1e9, description="US dollars that one task may cost; 0 is off")
    daily_budget: float = Field(0, ge=0, le=1e9, description="US dollars that a day's tasks may cost; 0 is off")
    prices: dict[str, OwnPrice | str] = Field({}, description="A price, or a model to price alike, by PROVIDER/MODEL")
    loop_limit: int = Field(3, ge=0, description="Repeats of a result or an error before Dus asks; 0 is off")

    @field_validator("budget", "daily_budget", mode="before")
    @classmethod
    def _as_people_write_it(cls, value: Any) -> Any:
        return value.upper().replace("USD", "").strip(" $") if isinstance(value, str) else value
