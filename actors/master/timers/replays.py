"""A topic's chores: the replays that need no filtering, and forgetting its former receivers."""

from itertools import islice

from blizzard.actors.master.budget import Budget
from blizzard.actors.master.state.journal import Journal
from blizzard.actors.master.state.records import ReceiversDone, Replayed
from blizzard.actors.master.state.topics import Subscription, Topic

_COST_OF_A_RUN = 3


def next_step(topic: Topic, subscription: Subscription, runs_max: int) -> Replayed | None:
    """None if it waits for a client to apply its filter."""
    if topic.needs_filtering(subscription):
        return None
    replay = topic.replays[subscription.queue]
    runs = list(islice(topic.overlapping(replay.position, replay.end), runs_max + 1))
    end = runs[-1][0] if len(runs) > runs_max else replay.end
    unparked = max(0, runs_max - len(runs))
    return Replayed(topic.row.id, subscription.queue, replay.position, end, None, unparked)


class TopicChores:
    def __init__(self, journal: Journal, budget: Budget) -> None:
        self._journal = journal
        self._state = journal.state
        self._budget = budget

    def replay(self, topic: Topic) -> bool:
        """Returns whether there may be more to do at once."""
        runs_max = max(1, self._budget.chores // _COST_OF_A_RUN)
        for queue in topic.replays:
            if (step := next_step(topic, topic.subscriptions[queue], runs_max)) is not None:
                self._budget.chores -= _COST_OF_A_RUN * runs_max
                self._journal.record(step)
                return True
        return False

    def forget_receivers(self, topic: Topic) -> None:
        former, count = topic.topic_row.former, self._budget.question
        # Another stretch each second, so that those which stay hide no others.
        start = self._state.root.time_ms // 1000 * count % len(former) if len(former) > count else 0
        some = list(islice(former.items(), start, start + count))
        self._budget.chores -= len(some)
        if done := tuple(name for name, place in some if self._is_past(*place)):
            self._journal.record(ReceiversDone(topic.row.id, done))

    def _is_past(self, number: int, position: int) -> bool:
        queue = self._state.queues.get(number)
        return queue is None or not any(queue.overlapping(0, position))
