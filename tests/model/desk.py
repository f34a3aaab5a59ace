"""One session at a master that has the queue `q`, for tests that spell out each step."""

from random import Random

from blizzard.wire import commands, messages
from blizzard.wire.ids import id_ranges
from blizzard.wire.values import Entry, Settlement, Traits, Verdict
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

    def ack(self, held, result):
        self.driver.commit(self.session, settlements=(Settlement(*held, 1, results=(result,)),))

    def ack_large(self, held, name="result:q", result=(0, 0)):
        """Returns the batch."""
        batch = self.driver.ask(self.session, messages.Reserve, self.session, name, 1, 0).first
        entry = Entry(name, batch, 1, 5000, self.driver.nodes)
        ack = Settlement(*held, 1, results=(result,))
        self.driver.commit(self.session, entries=(entry,), settlements=(ack,))
        return batch

    def await_(self, ids, wait):
        """Returns the request."""
        return self.driver.send(self.session, messages.Await, id_ranges(ids), wait)

    def fates(self, request):
        """By id: its result if it is done, and otherwise its state."""
        return {
            (fate.first_id[0], fate.first_id[1] + index): (
                fate.state if fate.state != "done" else fate.results[index] if fate.results else b""
            )
            for fate in self.driver.replies.pop(request).fates
            for index in range(fate.count)
        }

    def results(self, *ids):
        return self.fates(self.await_(ids, 0.0))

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
