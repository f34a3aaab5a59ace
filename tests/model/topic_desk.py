"""A desk with the topic `t`. A filter here is a number, and takes the ids that it divides."""

import json

from msgspec.structs import replace

from blizzard.wire import commands, messages
from blizzard.wire.topics import mask_of
from blizzard.wire.values import Routing, Settlement, Traits, Verdict
from tests.model.desk import Desk


def every(step):
    return json.dumps({"every": [step]}) if step > 1 else ""


def takes(where, position):
    return not where or position % json.loads(where)["every"][0] == 0


class TopicDesk(Desk):
    def __init__(self, driver=None, **settings):
        super().__init__(driver)
        self.command(commands.CreateTopic("t", settings))

    def ask(self, kind, *fields):
        return self.driver.ask(self.session, kind, *fields)

    def subscribe(self, queue="q", step=1, **fields):
        self.command(commands.CreateQueue(queue, {}))
        return self.command(commands.Subscribe("t", queue, every(step), **fields))

    def subscription(self, queue="q"):
        return self.ask(messages.GetSubscription, "t", queue).value

    def topic_stats(self):
        return self.ask(messages.GetTopic, "t", True).value

    def routed(self, traits):
        entry = self.driver.entry(self.session, "topic:t", tuple(traits))
        routes, first = self.ask(messages.GetRoutes, "t"), self.topic_stats()["published"]
        positions = range(first, first + entry.count)
        matches = {
            id: mask_of(takes(where, each) for each in positions) for id, where, _ in routes.filters
        }
        return replace(entry, routing=Routing(routes.version, matches))

    def publish(self, *traits):
        entry = self.routed(traits or [Traits(1)])
        ids = self.driver.commit(self.session, entries=(entry,)).ids
        return [start + n for _, start, count in ids for n in range(count)]

    def replay_step(self, queue="q"):
        """What a client would commit next."""
        subscription = self.subscription(queue)
        if not subscription["needs_filtering"]:
            return commands.AdvanceReplay("t", queue)
        spans = self.ask(messages.ReadReplay, "t", queue).spans
        positions = range(spans[0].position, spans[-1].position + spans[-1].count)
        mask = mask_of(takes(subscription["where"], each) for each in positions)
        head = subscription["revision"], positions[0], len(positions)
        return commands.AdvanceReplay("t", queue, *head, mask)

    def finish_replay(self, queue="q"):
        while self.subscription(queue)["state"] == "replaying":
            self.command(self.replay_step(queue))

    def consume(self, queue="q", count=20, verdict=Verdict.ACK):
        """Each message's `Published`."""
        granted = self.driver.lease(self.session, queue, count, 0.0, True)
        settled = [
            Settlement(granted.lease, of.position, of.count, verdict) for of in granted.spans
        ]
        self.driver.commit(self.session, settlements=tuple(settled))
        return [
            replace(span.published, position=span.published.position + n)
            for span in granted.spans
            for n in range(span.count)
        ]

    def drain(self, queue="q"):
        """The messages' positions in the topic."""
        found = []
        while some := self.consume(queue):
            found += [each.position for each in some]
        return found
