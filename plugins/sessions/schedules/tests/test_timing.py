from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from duscode.api import UsageError
from duscode_schedules.timing import parse

NEW_YORK = ZoneInfo("America/New_York")


def when(zone="America/New_York", **flags):
    return parse(**{"daily": "", "weekly": "", "every": "", "cron": "", **flags}, zone=zone)


def at(text):
    return datetime.fromisoformat(text).replace(tzinfo=NEW_YORK).timestamp()


def runs(schedule, handled, looks):
    """When it runs, if the daemon looks at just these moments."""
    started = []
    for now in looks:
        due, handled = schedule.settle(handled, now)
        started += [now] * due
    return started


@pytest.mark.parametrize(
    ("flags", "spoken"),
    [
        ({"daily": "9"}, "daily at 09:00"),
        ({"daily": " 9.30 PM"}, "daily at 21:30"),
        ({"daily": "12:05am"}, "daily at 00:05"),
        ({"weekly": "Mondays at 9:00"}, "Mon at 09:00"),
        ({"weekly": "thurs, sun@7pm"}, "Sun, Thu at 19:00"),
        ({"every": "90"}, "every 90 min"),
        ({"every": "2 hours"}, "every 2 h"),
        ({"cron": "@weekly"}, "Sun at 00:00"),
        ({"cron": "*/5  9-17 * * MON-FRI"}, "cron */5 9-17 * * MON-FRI"),
    ],
)
def test_times_as_people_type_them(flags, spoken):
    assert when(zone="", **flags).spoken() == spoken


@pytest.mark.parametrize(
    "flags",
    [
        *({"daily": text} for text in ("24:00", "9:60", "13pm", "noon")),
        *({"weekly": text} for text in ("9:00", "mon", "t 9:00")),
        *({"every": text} for text in ("0", "30s", "-5", "9999d")),
        *({"cron": text} for text in ("* * * *", "* * * * * *", "61 * * * *", "0 0 31 2 *")),
        {},
        {"daily": "9", "every": "5"},
        {"daily": "9", "zone": "Mars/Olympus"},
        {"daily": "9", "zone": "../x"},
    ],
)
def test_wrong_times_are_refused(flags):
    with pytest.raises(UsageError):
        when(**flags).after(0)


@pytest.mark.parametrize(
    ("day", "time", "shown"),
    [("2027-03-13", "2:30", ["02:30", "03:00", "02:30"]), ("2027-11-06", "1:30", ["01:30"] * 3)],
)
def test_daylight_saving_gives_one_run_a_day(day, time, shown):
    start = int(at(day))
    started = runs(when(daily=time), start, range(start, start + 70 * 3600, 300))
    assert [f"{datetime.fromtimestamp(moment, NEW_YORK):%R}" for moment in started] == shown


def test_sleep_makes_up_one_run_unless_the_next_is_nearer():
    daily, asleep = when(daily="9:00"), at("2027-01-01 10:00")
    for woke, expected in (("11:00", ["01-09 11:00", "01-10 09:00"]), ("08:50", ["01-09 09:00", "01-10 09:00"])):
        start = int(at(f"2027-01-09 {woke}"))
        started = runs(daily, asleep, range(start, int(at("2027-01-10 12:00")), 600))
        assert started == [at(f"2027-{moment}") for moment in expected]


def test_an_interval_neither_drifts_nor_bursts():
    assert runs(when(every="10"), 0, [603, 1199, 1203, 90_000, 90_001, 90_599, 90_600]) == [603, 1203, 90_000, 90_600]


def test_a_clock_that_is_set_back_repeats_nothing_and_a_wrong_one_is_forgotten():
    nine = at("2027-01-05 09:00")
    assert runs(when(daily="9"), nine - 60, [nine, nine - 3600, nine + 1]) == [nine]
    assert runs(when(daily="9"), nine + 400 * 86400, [nine - 60, nine]) == [nine]


@settings(derandomize=True, deadline=None, max_examples=150)
@given(
    st.sampled_from(["2027-03-12", "2027-10-29", "2027-11-05", "2027-04-02"]),
    st.sampled_from(["America/New_York", "Europe/London", "Australia/Lord_Howe"]),
    st.integers(0, 3),
    st.sampled_from([0, 30, 45]),
    st.lists(st.integers(1, 6 * 3600), min_size=30, max_size=80),
)
def test_however_the_daemon_naps_each_day_has_one_run(day, zone, hour, minute, naps):
    schedule, start = when(daily=f"{hour}:{minute:02}", zone=zone), at(day)
    looks = [start + sum(naps[: count + 1]) for count in range(len(naps))]
    slots = [schedule.after(start)]
    while slots[-1] <= looks[-1]:
        slots.append(schedule.after(slots[-1]))
    assert len({datetime.fromtimestamp(slot, ZoneInfo(zone)).date() for slot in slots}) == len(slots)
    assert runs(schedule, start, looks) == [next(now for now in looks if now >= slot) for slot in slots[:-1]]
