"""Commits that the master holds in memory until it can decide them, within each client's share."""

from collections import deque
from collections.abc import Container
from typing import NamedTuple

from blizzard.actors.runtime.quota import ClientId, Quota
from blizzard.wire.frames import encode_message
from blizzard.wire.limits import CLIENT_WAITING_COMMIT_BYTES_MAX, KIB
from blizzard.wire.messages import Commit

# Added to each commit's size, so that tiny ones are bounded in number.
_OVERHEAD_BYTES = KIB


class _Held(NamedTuple):
    commit: Commit
    client: ClientId
    size: int


class WaitingCommits:
    """A commit over its client's quota is dropped, and the client sends it again."""

    def __init__(self) -> None:
        self._early: dict[int, dict[int, _Held]] = {}
        """For each session, by sequence, the commits that arrived ahead of an earlier one."""
        self.postponed: deque[_Held] = deque()
        """Heavy commits, which wait for the end of a turn and share a budget there."""
        # Separate quotas, or early commits could crowd out the postponed one that they wait for.
        self._early_quota = Quota(CLIENT_WAITING_COMMIT_BYTES_MAX)
        self._postponed_quota = Quota(CLIENT_WAITING_COMMIT_BYTES_MAX)

    def add_early(self, commit: Commit, client: ClientId) -> None:
        self.take_early(commit.session, commit.sequence)
        if held := _hold(commit, client, self._early_quota):
            self._early.setdefault(commit.session, {})[commit.sequence] = held

    def has_early(self, session: int) -> bool:
        return bool(self._early.get(session))

    def take_early(self, session: int, sequence: int) -> Commit | None:
        early = self._early.get(session)
        if not early or (held := early.pop(sequence, None)) is None:
            return None
        self._early_quota.give_back(held.client, held.size)
        return held.commit

    def drop_early(self, session: int, below: float) -> None:
        for sequence in [each for each in self._early.get(session, ()) if each < below]:
            self.take_early(session, sequence)

    def keep_only(self, sessions: Container[int]) -> None:
        for session, early in list(self._early.items()):
            if not early or session not in sessions:
                self.drop_early(session, float("inf"))
                del self._early[session]

    def postpone(self, commit: Commit, client: ClientId) -> None:
        if held := _hold(commit, client, self._postponed_quota):
            self.postponed.append(held)

    def take_postponed(self) -> Commit:
        held = self.postponed.popleft()
        self._postponed_quota.give_back(held.client, held.size)
        return held.commit


def _hold(commit: Commit, client: ClientId, quota: Quota) -> _Held | None:
    size = len(encode_message(commit)) + _OVERHEAD_BYTES
    return _Held(commit, client, size) if quota.take(client, size) else None
