"""Random operations go to the master and to the reference, which must never disagree."""

import os
from collections import Counter, OrderedDict
from random import Random

import pytest
from msgspec.structs import astuple
from structlog.testing import capture_logs

from blizzard.actors.master import budget
from blizzard.actors.master.leasing import key_lines, picker, ranked_picker, turns
from blizzard.actors.master.state.queues import deliveries, lanes
from blizzard.actors.master.timers import alarms
from blizzard.wire import commands, messages
from blizzard.wire.errors import InvalidArgument, LeaseLost
from blizzard.wire.values import Settlement, SettleResult, Traits, Verdict
from tests.harness.simulator.lane_flaws import lane_flaws
from tests.model.driver import Driver
from tests.model.judge import Judge
from tests.model.reference import Reference

SEEDS = int(os.environ.get("MODEL_SEEDS", 20))
# How many steps a killed client's leases outlast it: its silence, a probe, and the grace.
STEPS_TO_NOTICE_A_DEATH = 8
LIMITS = {
    "concurrency": [1, 3, 6],
    "tenant_concurrency": [1, 2, 3],
    "rate": [(2, 1.0), (5, 2.2), (9, 4.0)],
    "tenant_rate": [(1, 0.7), (2, 2.0), (4, 4.0)],
    "jitter": [0.3, 1.0],
}


class Run:
    def __init__(self, seed):
        self.random = random = Random(seed)
        settings = {
            "window": random.choice([None, None, 1, 2, 5]),
            "max_attempts": random.choice([None, 1, 2, 3]),
            "backoff": random.choice([(0.0, 0.0), (0.5, 2.0)]),
            "max_hold": random.choice([None, None, 4.0]),
            "dedup_window": random.choice([2.0, 300.0]),
            "retention": random.choice([None, None, 6.0]),
        }
        self.keys = random.choice([[""], ["a"], ["", "a", "b"], list("abcdef")])
        # A third of the runs have no ranks, and in a third many tenants compete under limits.
        is_plain, is_crowded = seed % 3 == 0, seed % 3 == 1
        if is_crowded:
            settings |= {"window": random.choice([None, 12]), "retention": None}
            self.keys = random.choice([[""], ["", "", "a", "b"], list("abcdef")])
        self.model, self.driver = Reference(**settings), Driver(random)
        self.sessions = [self.driver.open() for _ in range(3)]
        self.dead = random.choice(["q.dead", "chosen"])
        if self.dead == "chosen":
            like_a_twin = {"window": None, "max_attempts": None, "retention": None}
            self.command(commands.CreateQueue("chosen", settings | like_a_twin))
            settings["dead_queue"] = "chosen"
        self.priorities = [0] if is_plain else random.choice([[0], [0, 0, 1], [-100, 0, 0, 100]])
        self.tenants = [""] if is_plain else ["", "t", "u", "v"]
        # If few have a rank, the queue often becomes ranked with a backlog, and then plain again.
        self.ranked_share = 1 if is_crowded else random.choice([0.1, 0.3])
        self.limits = random.sample(list(LIMITS), random.choice([0, 0, 1, 2, 5]))
        if is_crowded:
            self.limits.append(random.choice(["tenant_concurrency", "tenant_rate"]))
        limits = {name: self.draw_limit(name) for name in self.limits}
        self.model.configure(limits)
        self.judges = {"q": Judge(self.model, False), self.dead: Judge(self.model, True)}
        self.command(commands.CreateQueue("q", settings | limits))
        self.ids, self.receipts, self.queues = {}, [], {}

    def session(self):
        return self.random.choice(self.sessions)

    def command(self, command):
        return self.driver.commit(self.session(), command=command).answer

    def backlog(self, queue):
        return self.driver.master.state.named[queue]

    def draw_limit(self, name):
        """A span never grows at once, since the master need not remember beyond the old one."""
        values, before = LIMITS[name], getattr(self.model, name)
        if name.endswith("rate") and before:
            values = [(count, min(span, before[1])) for count, span in values]
        return self.random.choice([*values, 0.0 if name == "jitter" else None])

    def draw_traits(self):
        choice = self.random.choice
        delay, dedup_id = choice([0, 0, 0, 0.5, 3]), choice(["", "", "", "", "x", "y"])
        ttl = choice([0, 0, 0, delay + 1, delay + 6])
        is_ranked = self.random.random() < self.ranked_share
        rank = (choice(self.priorities), choice(self.tenants)) if is_ranked else ()
        count = 1 if dedup_id else choice([1, 1, 2, 4])
        return Traits(count, choice(self.keys), delay, ttl, dedup_id, *rank)

    def enqueue(self, settlements=(), then_settle=lambda: None):
        session = self.session()
        traits = tuple(self.draw_traits() for _ in range(self.random.randint(1, 3)))
        entries = (self.driver.entry(session, "q", traits),)
        outcome = self.driver.commit(session, entries=entries, settlements=settlements)
        then_settle()
        ids = [(queue, first + at) for queue, first, count in outcome.ids for at in range(count)]
        added = [
            self.model.enqueue(*astuple(each)[1:7]) for each in traits for _ in range(each.count)
        ]
        for message, id in zip(added, ids, strict=True):
            assert self.ids.setdefault(message, id) == id
        assert len(set(self.ids.values())) == len(self.ids)

    def take(self):
        choice, session = self.random.choice, self.session()
        from_dead, count, term = (
            choice([False] * 5 + [True]),
            choice([1, 2, 9]),
            choice([0, 0, 1, 4]),
        )
        key_runs = choice([False, True])
        queue = self.dead if from_dead else "q"
        granted = self.driver.lease(session, queue, count, term, key_runs)
        got = [(span, at) for span in granted.spans for at in range(span.count)]
        by_id = {id: message for message, id in self.ids.items()}
        taken = [by_id[span.first_id[0], span.first_id[1] + at] for span, at in got]
        if self.backlog(queue).lanes is None:
            assert taken == self.model.oldest(from_dead, count, key_runs)
        else:
            self.judges[queue].check_grant(taken, count, key_runs)
        self.model.lease(taken, session, term)
        assert [span.attempts for span, _ in got] == [each.attempts for each in taken]
        for message, (span, at) in zip(taken, got, strict=True):
            self.receipts.append((message, message.hold, granted.lease, span.position + at))
            self.queues[granted.lease] = granted.queue

    def settle(self):
        if not self.receipts:
            return
        message, hold, lease, position = self.random.choice(self.receipts[-8:])
        model, seconds = self.model, self.random.choice([0.5, 2.0])
        verdict, seconds, effect = self.random.choice(
            [
                *[(Verdict.ACK, None, lambda: model.end(message, "done"))] * 3,
                (Verdict.NACK, None, lambda: self.back_off(message, position)),
                (Verdict.NACK, seconds, lambda: model.nack(message, seconds)),
                (Verdict.RELEASE, None, lambda: model.release(message)),
                (Verdict.RELEASE, seconds, lambda: model.release(message, seconds)),
                (Verdict.REJECT, None, lambda: model.reject(message)),
                (
                    Verdict.EXTEND,
                    seconds,
                    lambda: setattr(message, "held_until", model.now + seconds),
                ),
            ]
        )
        settlements = (Settlement(lease, position, 1, verdict, seconds),)
        is_too_long = model.max_hold and model.now + (seconds or 0) - hold.since > model.max_hold
        if message.hold is not hold:
            with pytest.raises(LeaseLost):
                self.enqueue(settlements)
        elif verdict == Verdict.REJECT and message in model.dead and self.dead == "chosen":
            return
        elif (verdict == Verdict.REJECT and message in model.dead) or (
            verdict == Verdict.EXTEND and is_too_long
        ):
            with pytest.raises(InvalidArgument):
                self.enqueue(settlements)
        elif self.random.random() < 0.1:
            self.enqueue(settlements, effect)
        else:
            self.driver.commit(self.session(), settlements=settlements)
            effect()

    def back_off(self, message, position):
        """The master draws the jitter, and the reference follows if that is within bounds."""
        model = self.model
        model.nack(message, None)
        if model.jitter and message in model.live and (longest := message.ready_at - model.now):
            queue = self.backlog("q")
            wait = (queue.runs[position].due_ms - self.driver.master.state.root.time_ms) / 1000
            assert longest * (1 - model.jitter) - 0.001 <= wait <= longest
            message.ready_at = model.now + wait

    def change_a_limit(self):
        if self.limits:
            name = self.random.choice(self.limits)
            changes = {name: self.draw_limit(name)}
            self.command(commands.Configure("q", changes))
            self.model.configure(changes)

    def ack_by_receipt(self):
        if not self.receipts:
            return
        message, hold, lease, position = self.random.choice(self.receipts[-8:])
        late = self.random.random() < 0.5
        command = commands.Settle(self.queues[lease], (Settlement(lease, position, 1),), late)
        is_in_time = message.hold is hold or (late and message.last_hold is hold)
        is_settled = is_in_time and not message.ending
        assert (self.command(command) == [SettleResult.SETTLED]) == is_settled
        if is_settled:
            self.model.end(message, "done")

    def step(self, first=lambda: None):
        self.driver.step()
        self.model.now = self.driver.now
        first()
        self.model.let_time_pass()
        for judge in self.judges.values():
            judge.observe()

    def restart(self):
        self.driver.restart()
        self.model.started = self.model.now
        for judge in self.judges.values():
            judge.passed_over.clear()

    def lose_holder(self):
        session, died = self.sessions.pop(self.random.randrange(3)), self.random.random() < 0.5
        self.sessions.append(self.driver.open())

        def lose():
            order = [message for message, hold, *_ in self.receipts if message.hold is hold]
            self.model.lose_holder(session, died, order)

        if died:
            self.driver.kill(session)
            for _ in range(STEPS_TO_NOTICE_A_DEATH - 1):
                self.step()
            self.step(lose)
        else:
            self.driver.close(session)
            lose()

    def intervene(self):
        model, kind = self.model, self.random.randrange(20)
        message = self.random.choice(model.all[-20:]) if model.all else None
        if kind < 6 and message:
            is_waiting = not message.ending and not message.hold
            assert self.command(commands.Cancel(self.ids[message])) == is_waiting
            if is_waiting:
                model.end(message, "cancelled")
        elif kind < 12 and message:
            assert self.command(commands.Revoke(self.ids[message])) == bool(message.hold)
            if message.hold:
                model.give_back(message)
        elif kind < 15:
            self.command(commands.Redrive("q"))
            model.redrive()
        elif kind < 17:
            model.paused = not model.paused and self.random.random() < 0.5
            self.command(commands.Pause("q", model.paused))
        elif kind < 19:
            model.window = self.random.choice([None, 1, 3])
            self.command(commands.Configure("q", {"window": model.window}))
        else:
            self.command(commands.Purge("q"))
            for each in list(model.live):
                model.end(each, "cancelled")

    def compare(self, some):
        model, session = self.model, self.sessions[0]
        stats = self.driver.ask(session, messages.GetStats, "q").value
        dead = self.driver.ask(session, messages.GetStats, self.dead).value
        for (queue, judge), report in zip(self.judges.items(), (stats, dead), strict=True):
            judge.observe()
            assert not list(lane_flaws(self.backlog(queue)))
            if (reason := report["held_back_by"]) not in (reasons := judge.reasons()):
                # A long search goes on after the first answer.
                assert reason is None, reasons
                report = self.driver.ask(session, messages.GetStats, queue).value
                assert report["held_back_by"] in reasons
        assert {
            each["name"]: (each["unfinished"], each["leased"]) for each in stats["tenants"]
        } == {
            tenant: (count, sum(bool(each.hold) for each in model.live if each.tenant == tenant))
            for tenant, count in Counter(each.tenant for each in model.live if each.tenant).items()
        }
        if self.dead == "chosen":
            stats["dead"] = dead["ready"] + dead["leased"] + dead["delayed"]
        counts = Counter(map(model.state, model.live)) + Counter(dead=len(model.dead))
        assert (
            +Counter({name: stats[name] for name in ("ready", "leased", "delayed", "dead")})
            == counts
        )
        assert stats["bytes"] == 10 * len(model.live)
        for message in some:
            report = self.driver.ask(session, messages.Track, self.ids[message]).value
            assert (report["state"], report["attempts"]) == (model.state(message), message.attempts)


def play(seed):
    with capture_logs():
        run = Run(seed)
        moves = [
            run.enqueue,
            run.take,
            run.settle,
            run.ack_by_receipt,
            run.step,
            run.intervene,
            run.restart,
            run.lose_holder,
            run.change_a_limit,
        ]
        for move in run.random.choices(moves, [4, 8, 12, 2, 5, 2, 0.6, 0.4, 1.2], k=200):
            move()
            run.compare(run.model.all[-1:])
        run.compare(run.model.all)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_the_master_does_what_the_reference_does(seed, monkeypatch):
    if seed % 2:
        monkeypatch.setattr(budget, "_RUNS_A_TURN", 100)
        monkeypatch.setattr(alarms, "_STALE_ALARMS_MAX", 0)
    play(seed)


class StuckLine(OrderedDict):
    def move_to_end(self, *_):
        pass


PLANTED = {
    "keys are ignored": (key_lines.KeyLines, "join", lambda *_: True),
    "a run passes a held message of its key": (picker.Picker, "_is_next", lambda *_: True),
    "the lowest priority goes first": (ranked_picker, "max", min),
    "a tenant keeps its turn": (turns, "OrderedDict", StuckLine),
    "a tenant stays parked": (turns.Turns, "on_fewer_held", lambda *_: None),
    "new settings free nobody": (turns.Turns, "on_configured", lambda *_: None),
    "deliveries are not counted": (deliveries.Deliveries, "add", lambda *_: None),
    "the index misses a split": (lanes.Lanes, "on_split", lambda *_: None),
}


@pytest.mark.parametrize("fault", PLANTED)
def test_the_comparison_notices(fault, monkeypatch):
    monkeypatch.setattr(*PLANTED[fault], raising=fault != "the lowest priority goes first")
    with pytest.raises(AssertionError):
        for seed in range(
            0 if PLANTED[fault][0] in (key_lines.KeyLines, picker.Picker) else 1, 90, 3
        ):
            play(seed)
