"""A schedule makes each due time's message once, whatever the clocks and the cluster do."""

import re
from datetime import UTC, datetime
from itertools import takewhile
from random import Random
from zoneinfo import ZoneInfo

import pytest
from cronsim import CronSim

from blizzard.actors.master.timers.timetable import Timetable
from blizzard.wire import commands, messages
from blizzard.wire.errors import InvalidArgument, NotDone, QueueNotFound
from blizzard.wire.values import Schedule, Verdict
from tests.model.desk import Desk
from tests.model.driver import Driver

NEW_YORK = ZoneInfo("America/New_York")
SPRING, AUTUMN = datetime(2026, 3, 8, tzinfo=NEW_YORK), datetime(2026, 11, 1, tzinfo=NEW_YORK)
DAY = 86_400


class Timed(Desk):
    def __init__(self, **settings):
        super().__init__(**settings)
        self.start = self.driver.wall

    def set(self, **fields):
        fields = {"name": "s", "queue": "q", "body": b"run", "overlap": True} | fields
        self.command(commands.SetSchedule(Schedule(**fields)))

    def set_clock(self, wall):
        """The master's ticks see it at once."""
        self.driver.wall_skew += wall - self.driver.wall - 0.5
        self.driver.step()

    def due(self):
        """Of every message that has been made."""
        batches = self.driver.gathered.values()
        headers = [each.headers for batch in batches for each in batch.options]
        return [datetime.fromisoformat(each["due"]) for each in headers]

    def seconds(self):
        return [each.timestamp() - self.start for each in self.due()]

    def listed(self):
        return self.driver.ask(self.session, messages.ListSchedules).value["schedules"]

    def warnings(self):
        warnings = self.driver.ask(self.session, messages.GetStatus).value["warnings"]
        return " ".join(each for each in warnings if "schedule" in each)


def test_each_due_time_makes_one_message_across_restarts_until_it_is_unscheduled():
    desk = Timed()
    desk.set(every=2)
    for _ in range(12):
        desk.wait(0.5)
        desk.driver.restart()
        assert desk.seconds() == list(range(2, int(desk.driver.now) + 1, 2))
    batch = next(iter(desk.driver.gathered.values()))
    assert batch.bodies == [b"run"]
    assert batch.options[0].headers == {"schedule": "s", "due": "2023-11-14T22:13:22+00:00"}
    assert [desk.command(commands.Unschedule("s")) for _ in range(2)] == [True, False]
    desk.skip(5)
    assert (desk.stats()["ready"], desk.listed()) == (3, [])


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize(
    ("midnight", "cron", "expected"),
    [
        (SPRING, "30 2 * * *", ["03:00 EDT"]),
        (SPRING, "*/30 2 * * *", []),
        (SPRING, "30 1,3 * * *", ["01:30 EST", "03:30 EDT"]),
        (AUTUMN, "30 1 * * *", ["01:30 EDT"]),
        (AUTUMN, "*/30 1 * * *", ["01:00 EDT", "01:30 EDT", "01:00 EST", "01:30 EST"]),
        (AUTUMN, "30 2 * * *", ["02:30 EST"]),
    ],
)
def test_daylight_saving(midnight, cron, expected, restarts):
    desk = Timed()
    desk.set_clock(midnight.timestamp())
    desk.set(cron=cron, timezone=NEW_YORK.key, catch_up=0)
    for quarter in range(1, 17):
        desk.set_clock(midnight.timestamp() + 900 * quarter)
        if restarts:
            desk.driver.restart()
        # A new body makes the master work out the next time afresh.
        desk.set(cron=cron, timezone=NEW_YORK.key, catch_up=0, body=bytes([quarter]))
    assert [f"{each.astimezone(NEW_YORK):%H:%M %Z}" for each in desk.due()] == expected


@pytest.mark.parametrize("seed", range(2))
def test_the_times_that_have_passed_are_those_of_counting_forward(seed):
    random = Random(seed)
    crons = ["30 2 * * *", "30 1 * * *", "*/30 1-2 * * *", "*/20 * * * *", "0 * * * *"]
    crons += ["0,30 0-3 * * *", "15 2 * * 0", "0 0 * * *"]
    changes = [
        *((NEW_YORK, day) for day in (SPRING, AUTUMN)),
        (ZoneInfo("Australia/Lord_Howe"), datetime(2026, 4, 4, 14, tzinfo=UTC)),
        (ZoneInfo("America/Havana"), datetime(2026, 3, 8, 4, tzinfo=UTC)),
    ]
    for _ in range(100):
        cron, (zone, change) = random.choice(crons), random.choice(changes)
        start = change.timestamp() - random.choice([0, 3600, DAY])
        now_ms = 1000 * (int(change.timestamp()) + 300 * random.randrange(60))
        now_ms += random.choice([-1, 0, 0, 1, 999, 1000])
        days_apart = 8 if cron.endswith("0") else 2
        forward = CronSim(cron, datetime.fromtimestamp(start, zone))
        times = (1000 * int(each.timestamp()) for each in forward)
        times = list(takewhile((now_ms + 1000 * DAY * days_apart).__gt__, times))
        passed, count = [each for each in times if each <= now_ms], random.choice([1, 2, 5, 30])
        timetable = Timetable(Schedule("s", "q", b"", cron, timezone=zone.key))
        case = cron, zone, start, now_ms, count
        assert timetable.first_after(now_ms) == times[len(passed)], case
        if passed:
            expected = passed[-count:], times[len(passed)]
            assert timetable.passed(times[0], now_ms, count) == expected, case


@pytest.mark.parametrize("timing", [{"every": 10}, {"cron": "*/10 * * * * *"}])
@pytest.mark.parametrize(("catch_up", "made"), [(0, []), (1, [90]), (3, [70, 80, 90])])
def test_after_downtime_the_latest_missed_runs_are_made(timing, catch_up, made):
    desk = Timed()
    desk.set(catch_up=catch_up, **timing)
    desk.skip(90.5)
    desk.wait(0.5)
    assert desk.seconds() == made
    desk.wait(9)
    assert desk.seconds() == [*made, 100]


@pytest.mark.parametrize("verdict", [Verdict.ACK, Verdict.REJECT])
def test_without_overlap_a_run_is_skipped_while_the_last_is_unfinished(verdict):
    desk = Timed()
    desk.set(every=1, overlap=False)
    desk.wait(2)
    held = desk.take()
    desk.skip(1)
    desk.set(every=1, overlap=False, body=b"another")
    desk.wait(1)
    desk.settle(held, verdict)
    desk.wait(2)
    assert desk.seconds() == [1, 5]


@pytest.mark.parametrize("timing", [{"every": 10}, {"cron": "*/10 * * * * *"}])
def test_a_clock_that_is_set_back_repeats_no_run(timing):
    desk = Timed()
    desk.set(**timing)
    desk.wait(11)
    desk.set_clock(desk.start + 5)
    desk.set(body=b"another", **timing)
    desk.driver.restart()
    desk.wait(14.5)
    assert (desk.seconds(), desk.warnings()) == ([10], "")
    desk.wait(0.5)
    assert desk.seconds() == [10, 20]


def test_a_clock_that_was_wrongly_ahead_warns_until_the_schedule_is_set_again():
    desk = Timed()
    desk.set(every=10, catch_up=0)
    desk.set_clock(desk.start + DAY)
    desk.set_clock(desk.start + 1)
    desk.skip(20)
    assert desk.seconds() == [DAY]
    assert "the clock has gone back 86379 s" in desk.warnings()
    desk.set(every=10, catch_up=0)
    desk.wait(10)
    assert (desk.seconds(), desk.warnings()) == ([DAY, 31], "")


def test_a_schedule_that_is_set_before_the_first_tick_follows_the_wall_clock(monkeypatch):
    desk = Timed()
    desk.driver.wall_skew = DAY
    desk.driver.restart()
    desk.enqueue()
    desk.driver.wall_skew = 0
    with monkeypatch.context() as patch:
        patch.setattr(Driver, "_keep_alive", lambda _: None)
        desk.driver.restart()
    desk.set(every=10)
    assert desk.listed()[0]["next_due"] == desk.start + 10


def test_the_same_arguments_again_change_nothing_and_others_replace_it():
    desk = Timed()
    desk.set(every=4)
    desk.wait(3)
    before = desk.listed()
    desk.set(every=4)
    assert desk.listed() == before and before[0]["next_due"] == desk.start + 4
    desk.wait(2)
    desk.set(every=1)
    desk.wait(2)
    assert desk.seconds() == [4, 6, 7]


@pytest.mark.parametrize("obstacle", ["max_bytes", "does not exist|no queue", "nodes"])
def test_a_run_that_cannot_be_placed_warns_and_is_made_later(obstacle):
    desk = Timed(max_bytes=100)
    if obstacle == "max_bytes":
        for _ in range(10):
            desk.enqueue()
    desk.set(every=10)
    if obstacle == "nodes":
        desk.driver.nodes = ("one",)
    elif obstacle != "max_bytes":
        desk.command(commands.DeleteQueue("q"))
    desk.wait(14)
    (listed,) = desk.listed()
    assert (desk.seconds(), listed["next_due"]) == ([], desk.start + 10)
    assert re.search(obstacle, listed["error"]) and listed["error"] in desk.warnings()
    desk.driver.nodes = ("one", "two")
    desk.command(commands.CreateQueue("q", {"max_bytes": 100}))
    desk.command(commands.Purge("q"))
    desk.wait(1)
    assert (desk.seconds(), desk.warnings(), desk.listed()[0]["error"]) == ([10], "", None)


BAD_CRONS = ["x", "* * * *", "61 * * * *", "*/0 * * * *", "5-1 * * * *", "1- * * * *", "@reboot"]
BAD_CRONS += ["² * * * *", "0 0 31 2 *", "0 0 * * 1#9", "0 0 * * L", "1,,2 * * * *", " "]
BAD_ZONES = ["", "Mars/Olympus", "America", "../etc", "/UTC", "a\0b", "zone.tab", "é" * 256]


def test_a_bad_schedule_is_refused_with_the_reason():
    desk = Timed()
    for fields, reason in [
        ({}, "either cron or every"),
        ({"cron": "* * * * *", "every": 1}, "either cron or every"),
        ({"every": 0.01}, "at least 0.1 s"),
        ({"every": 1, "name": ""}, "needs a name"),
        *(({"cron": cron}, "cron expression") for cron in BAD_CRONS),
        *(({"cron": "@daily", "timezone": zone}, "no time zone") for zone in BAD_ZONES),
    ]:
        with pytest.raises(InvalidArgument, match=reason):
            desk.set(**fields)
    with pytest.raises(QueueNotFound):
        desk.set(every=1, queue="missing")
    assert desk.listed() == []


def test_a_cluster_on_the_first_version_refuses_schedules():
    with pytest.raises(NotDone, match="cannot use schedules yet"):
        Timed(driver=Driver(Random(0), version=1)).set(every=1)
