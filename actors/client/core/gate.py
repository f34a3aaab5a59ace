"""Keeps from an older cluster what its master would ignore, or drop without an answer."""

from collections.abc import Iterable

from msgspec.structs import replace

from blizzard.actors.client.core.calls import Draft, DraftWithOptionalTenants, Write
from blizzard.actors.client.core.requests import Requests
from blizzard.wire import commands
from blizzard.wire.limits import ERROR_LENGTH_MAX
from blizzard.wire.settings import LIMIT_NAMES
from blizzard.wire.topics import topic_in
from blizzard.wire.values import Verdict
from blizzard.wire.versions import BROWSING, LIMITS, RANKING, RESULTS, SCHEDULES, TOPICS, Feature

# A new cluster has the first version until a node joins, and a client hears of that in a pong.
_PATIENCE_SECONDS = 0.5


class Gate:
    """One commit's or question's wait for a feature."""

    def __init__(self, feature: Feature, requests: Requests, now: float) -> None:
        self.feature = feature
        self._requests = requests
        self._refuse_from = now + _PATIENCE_SECONDS

    def is_open(self) -> bool:
        """Raises a `NotDone` once the master has confirmed that the cluster lacks the feature."""
        if self._requests.supports(self.feature):
            return True
        if self._requests.last_pong >= self._refuse_from:
            raise self.feature.unavailable()
        return False


def feature_needed(calls: Iterable[Write]) -> Feature | None:
    """What they use that the first version lacks."""
    for call in calls:
        match call.command:
            case commands.SetSchedule() | commands.Unschedule():
                return SCHEDULES
            case commands.TopicCommand():
                return TOPICS
            case commands.RedriveSome():
                return BROWSING
            case commands.CreateQueue() | commands.Configure():
                if not LIMIT_NAMES.isdisjoint(call.command.settings):
                    return LIMITS
        if any(each.seconds and each.verdict == Verdict.RELEASE for each in call.settlements):
            return LIMITS
        if any(each.results for each in call.settlements):
            return RESULTS
        for draft in call.drafts:
            if topic_in(draft.queue):
                return TOPICS
            if has_dependants(draft):
                return RESULTS
            if any(each and (each.priority or each.tenant) for each in draft.options or ()):
                return RANKING
    return None


def fit_to_first_version(call: Write) -> bool:
    """Drops what the call can do without, and returns whether that was enough."""
    for draft in call.drafts:
        if type(draft) is DraftWithOptionalTenants and draft.options:
            draft.options = [each and replace(each, tenant="") for each in draft.options]
    if any(len(each.text) > ERROR_LENGTH_MAX for each in call.settlements):
        call.settlements = tuple(
            replace(each, text=each.text[:ERROR_LENGTH_MAX]) for each in call.settlements
        )
    return feature_needed([call]) is None


def has_dependants(draft: Draft) -> bool:
    return draft.options is not None and any(each and each.after for each in draft.options)
