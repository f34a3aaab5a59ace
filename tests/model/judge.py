"""Whether a grant is one that the rules allow. Which tenant goes first is the master's choice."""

from collections import defaultdict

from tests.model.reference import Message, Reference

Lane = tuple[int, str]


class Judge:
    """Of one of the reference's two queues."""

    def __init__(self, model: Reference, is_dead: bool) -> None:
        self._model = model
        self._is_dead = is_dead
        self.passed_over: dict[Lane, set[Lane]] = defaultdict(set)
        """For each lane, those that could have gone ever since its last turn, and have not."""

    def observe(self, taken: list[Message] | tuple[()] = ()) -> list[Message]:
        """Call it after every change. Returns the messages that may go next."""
        firsts: dict[Lane, Message] = {}
        for message in self._model.ready(self._is_dead):
            if message not in taken and not self._model.obstacles(message, taken):
                firsts.setdefault(message.lane, message)
        for others in self.passed_over.values():
            others.intersection_update(firsts)
        self._lanes = set(firsts)
        highest = max(firsts, default=(0, ""))[0]
        return [message for lane, message in firsts.items() if lane[0] == highest]

    def check_grant(self, got: list[Message], count: int, key_runs: bool) -> None:
        """For a ranked queue, where the rest of a key's run follows its first message at once."""
        assert len(got) <= count
        assert len(got) <= 1 or not any(each.suspect for each in got), "a suspect has company"
        for index, message in enumerate(got):
            taken = got[:index]
            allowed, following = self.observe(taken), self._following(taken, key_runs)
            if following and not self._model.obstacles(following, taken, key_runs):
                assert message is following, "a key's run is cut short"
            else:
                assert message in allowed, f"{message} goes, and not one of {allowed}"
                assert not self.passed_over[message.lane], f"{message.lane} has a second turn"
                rivals = {lane for lane in self._lanes if lane[0] == message.priority}
                self.passed_over[message.lane] = rivals
            for others in self.passed_over.values():
                others.discard(message.lane)
        allowed, following = self.observe(got), self._following(got, key_runs)
        stoppers = [*got, *allowed, *filter(None, [following])] if got else []
        if len(got) < count and not any(each.suspect for each in stoppers):
            assert not allowed, f"{allowed} could have gone too"
            assert not following or self._model.obstacles(following, got, key_runs)

    def reasons(self) -> set[str | None]:
        """What `held_back_by` may say."""
        if self._model.paused and not self._is_dead:
            return {"pause"}
        each = [self._model.obstacles(message) for message in self._model.ready(self._is_dead)]
        return set().union(*each) if each and all(each) else {None}

    def _following(self, taken: list[Message], key_runs: bool) -> Message | None:
        """The next message of the last one's key, if it is ready."""
        if not (key_runs and taken and taken[-1].key):
            return None
        queue = self._model.dead if self._is_dead else self._model.live
        later = queue[queue.index(taken[-1]) + 1 :]
        following = next((each for each in later if each.key == taken[-1].key), None)
        return following if following in self._model.ready(self._is_dead) else None
