"""One session at a master that has the queue `q`, for tests that spell out each step."""

from random import Random

from blizzard.wire import commands, messages
from blizzard.wire.values import Settlement, Traits, Verdict
from tests.model.driver import Driver


class Desk:
    def __init__(self, driver=None, **settings):
        self.driver = driver or Driver(Random(0))
        self.session = self.driver.open()
        self.driver.commit(self.session, command=commands.CreateQueue("q", settings))

    @property
    def state(self):
        return self.driver.master.state

    def enqueue(self, **traits):
        entry = self.driver.entry(self.session, "q", (Traits(1, **traits),))
        return self.driver.commit(self.session, entries=(entry,)).ids[0][:2]

    def enqueue_runs(self, traits, queue="q"):
        entry = self.driver.entry(self.session, queue, tuple(traits))
        self.driver.commit(self.session, entries=(entry,))

    def take(self, queue="q"):
        granted = self.driver.lease(self.session, queue, 1, 0.0)
        return granted.lease, granted.spans[0].position

    def settle(self, held, verdict=Verdict.ACK):
        self.driver.commit(self.session, settlements=(Settlement(*held, 1, verdict),))

    def track(self, *what):
        return self.driver.ask(self.session, messages.Track, *what).value["state"]

    def wait(self, seconds):
        until = self.driver.now + seconds
        while self.driver.now < until:
            self.driver.step()

    def command(self, command):
        return self.driver.commit(self.session, command=command).answer

    def stats(self, queue="q"):
        return self.driver.ask(self.session, messages.GetStats, queue, True).value

    def skip(self, seconds):
        """Time passes while the master is down."""
        self.driver.now += seconds
        self.driver.restart()
