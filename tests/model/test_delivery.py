"""Random operations go to the master and to the reference, which must never disagree."""

import os
from collections import Counter
from random import Random

import pytest
from structlog.testing import capture_logs

from blizzard.actors.master import budget
from blizzard.actors.master.leasing import key_lines, picker
from blizzard.actors.master.timers import alarms
from blizzard.wire import commands, messages
from blizzard.wire.errors import InvalidArgument, LeaseLost
from blizzard.wire.values import Settlement, SettleResult, Traits, Verdict
from tests.model.driver import Driver
from tests.model.reference import Reference

SEEDS = int(os.environ.get("MODEL_SEEDS", 60))
# How many steps a killed client's leases outlast it: its silence, a probe, and the grace.
STEPS_TO_NOTICE_A_DEATH = 8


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
        self.model, self.driver = Reference(**settings), Driver(random)
        self.sessions = [self.driver.open() for _ in range(3)]
        self.dead = random.choice(["q.dead", "chosen"])
        if self.dead == "chosen":
            like_a_twin = {"window": None, "max_attempts": None, "retention": None}
            self.command(commands.CreateQueue("chosen", settings | like_a_twin))
            settings["dead_queue"] = "chosen"
        self.command(commands.CreateQueue("q", settings))
        self.ids, self.receipts, self.queues = {}, [], {}

    def session(self):
        return self.random.choice(self.sessions)

    def command(self, command):
        return self.driver.commit(self.session(), command=command).answer

    def draw_traits(self):
        choice = self.random.choice
        delay, dedup_id = choice([0, 0, 0, 0.5, 3]), choice(["", "", "", "", "x", "y"])
        ttl = choice([0, 0, 0, delay + 1, delay + 6])
        return Traits(
            1 if dedup_id else choice([1, 1, 2, 4]), choice(self.keys), delay, ttl, dedup_id
        )

    def enqueue(self, settlements=(), then_settle=lambda: None):
        session = self.session()
        traits = tuple(self.draw_traits() for _ in range(self.random.randint(1, 3)))
        entries = (self.driver.entry(session, "q", traits),)
        outcome = self.driver.commit(session, entries=entries, settlements=settlements)
        then_settle()
        ids = [(queue, first + at) for queue, first, count in outcome.ids for at in range(count)]
        added = [
            self.model.enqueue(each.key, each.delay, each.ttl, each.dedup_id)
            for each in traits
            for _ in range(each.count)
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
        granted = self.driver.lease(session, self.dead if from_dead else "q", count, term, key_runs)
        expected = self.model.take(from_dead, count, session, term, key_runs)
        got = [(span, at) for span in granted.spans for at in range(span.count)]
        assert [((span.first_id[0], span.first_id[1] + at), span.attempts) for span, at in got] == [
            (self.ids[message], message.attempts) for message in expected
        ]
        for message, (span, at) in zip(expected, got, strict=True):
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
                (Verdict.NACK, None, lambda: model.nack(message, None)),
                (Verdict.NACK, seconds, lambda: model.nack(message, seconds)),
                (Verdict.RELEASE, None, lambda: model.release(message)),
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

    def restart(self):
        self.driver.restart()
        self.model.started = self.model.now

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
        ]
        for move in run.random.choices(moves, [4, 8, 12, 2, 5, 2, 0.6, 0.4], k=200):
            move()
            run.compare(run.model.all[-1:])
        run.compare(run.model.all)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_the_master_does_what_the_reference_does(seed, monkeypatch):
    if seed % 2:
        monkeypatch.setattr(budget, "_RUNS_A_TURN", 100)
        monkeypatch.setattr(alarms, "_STALE_ALARMS_MAX", 0)
    play(seed)


def test_the_comparison_notices_a_master_that_ignores_keys(monkeypatch):
    monkeypatch.setattr(key_lines.KeyLines, "join", lambda *_: True)
    with pytest.raises(AssertionError):
        for seed in range(10):
            play(seed)


def test_the_comparison_notices_a_key_that_is_free_while_some_of_its_run_is_held(monkeypatch):
    monkeypatch.setattr(picker, "has_held_successor", lambda *_: False)
    with pytest.raises(AssertionError):
        for seed in range(30):
            play(seed)
