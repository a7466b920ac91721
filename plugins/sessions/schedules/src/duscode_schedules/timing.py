"""When a schedule is due. Times are seconds since the epoch; only a cron line is read in a time zone."""

import re
from datetime import UTC, datetime, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cronsim import CronSim, CronSimError
from pydantic import Field

from duscode.api import Record, UsageError

ON_TIME = 120  # seconds; a run that starts later than this is making up for a missed one
_DAYS = ("sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday")
_SHORTHANDS = {"@hourly": "0 * * * *", "@daily": "0 0 * * *", "@weekly": "0 0 * * 0", "@monthly": "0 0 1 * *"}
_MINUTES = {"m": 1, "h": 60, "d": 1440}
_MOST_MINUTES = 366 * 1440


class When(Record):
    cron: str = ""
    minutes: int = Field(default=0, ge=0, le=_MOST_MINUTES)  # instead of `cron`
    zone: str = ""  # empty follows the machine's

    def after(self, moment: float) -> float:
        if self.minutes:
            return moment + 60 * self.minutes
        # In the hour that the clocks repeat, the next time on the wall may already be past.
        for slot in self._slots(moment):
            if slot.timestamp() > moment:
                return slot.timestamp()
        raise UsageError(f"'{self.cron}' never comes. Check its day and month.")

    def settle(self, handled: float, now: float) -> tuple[bool, float]:
        """Whether to run now, and the moment up to which the schedule is then handled.

        Any number of missed times make one run, and none if the next time is nearer than the last.
        """
        if handled > now + 86400:  # the clock was wrong then
            return False, now
        if (due := self.after(handled)) > now:
            return False, handled
        if self.minutes:
            return True, due if now - due < min(ON_TIME, 30 * self.minutes) else now
        missed = max(due, next(self._slots(now + 1, reverse=True)).timestamp())
        return now - missed <= max(ON_TIME, self.after(now) - now), now

    def spoken(self) -> str:
        if self.minutes:
            return f"every {self.minutes // 60} h" if self.minutes % 60 == 0 else f"every {self.minutes} min"
        words = f"cron {self.cron}"
        if simple := re.fullmatch(r"(\d+) (\d+) \* \* (\*|[0-6](?:,[0-6])*)", self.cron):
            minute, hour, days = simple.groups()
            named = "daily" if days == "*" else ", ".join(_DAYS[int(day)][:3].title() for day in days.split(","))
            words = f"{named} at {int(hour):02}:{int(minute):02}"
        return f"{words} {self.zone}".strip()

    def shown(self, moment: float) -> str:
        return f"{datetime.fromtimestamp(moment, self._zone()):%a %F %R}"

    def _slots(self, moment: float, reverse: bool = False) -> CronSim:
        try:
            return CronSim(self.cron, datetime.fromtimestamp(moment, self._zone()), reverse=reverse)
        except CronSimError as error:
            raise UsageError(f"'{self.cron}' is not a cron line: {error}. Write it as '30 9 * * 1-5'.") from error

    def _zone(self) -> tzinfo:
        try:
            if self.zone:
                return ZoneInfo(self.zone)
            with open("/etc/localtime", "rb") as file:
                return ZoneInfo.from_file(file)
        except (ZoneInfoNotFoundError, ValueError, OSError) as error:
            if self.zone:
                raise UsageError(f"'{self.zone}' is not a time zone. Name one, as in --zone Europe/Paris.") from error
            return UTC


def parse(daily: str, weekly: str, every: str, cron: str, zone: str) -> When:
    if sum(map(bool, (daily, weekly, every, cron))) != 1:
        raise UsageError("Say when, with one of: --daily 9:00, --weekly 'mon 9:00', --every 30m, --cron '0 9 * * 1-5'.")
    if every:
        found = re.fullmatch(r"(\d{1,9})\s*(|m|mins?|minutes?|h|hrs?|hours?|d|days?)", every.strip().lower())
        if not found or not 0 < (minutes := int(found[1]) * _MINUTES[found[2][:1] or "m"]) <= _MOST_MINUTES:
            raise UsageError(f"'{every}' is not an interval from a minute to a year. Write it as 30, 30m, 2h or 1d.")
        return When(minutes=minutes, zone=zone)
    if daily:
        cron = f"{_time_of_day(daily)} * * *"
    elif weekly:
        days, time = re.split(r"(?=\d)|$", weekly, maxsplit=1)
        cron = f"{_time_of_day(time)} * * {_days(days)}"
    elif len((cron := _SHORTHANDS.get(cron.strip().lower(), cron)).split()) != 5:
        raise UsageError(f"'{cron}' does not have five fields: minute, hour, day, month and weekday.")
    return When(cron=" ".join(cron.split()), zone=zone)


def _time_of_day(text: str) -> str:
    if found := re.fullmatch(r"(\d\d?)(?:[:.](\d\d)(?::00)?)?\s*(?:([ap])\.?m\.?)?", text.strip().lower()):
        hour, minute, half = int(found[1]), int(found[2] or 0), found[3]
        if minute < 60 and (1 <= hour <= 12 if half else hour < 24):
            return f"{minute} {hour % 12 + 12 * (half == 'p') if half else hour}"
    raise UsageError(f"'{text}' is not a time of day. Write it as 9:30, 21:30 or 9:30pm, after the day if weekly.")


def _days(text: str) -> str:
    words = [word for word in re.split(r"[\s,@]+", text.lower()) if word not in ("", "at", "and")]
    numbers = [[n for n, day in enumerate(_DAYS) if f"{day}s".startswith(word)] for word in words]
    if not words or any(len(found) != 1 for found in numbers):
        raise UsageError(f"'{text.strip()}' does not name weekdays. Write them as 'mon 9:00' or 'mon,thu 9:00'.")
    return ",".join(map(str, sorted({found[0] for found in numbers})))
