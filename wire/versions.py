"""What a cluster may use. It moves to a version once every master and node supports that."""

from typing import NamedTuple

from blizzard.wire.errors import NotDone

FIRST_RELEASE = "0.1.0"
RELEASE = "0.2.0"
"""The package's. Processes report it for operators, and nothing is decided by it."""

FIRST_VERSION = 1
VERSION = 2
"""The newest that this code supports."""


class Feature(NamedTuple):
    name: str
    since: int

    def unavailable(self) -> NotDone:
        return NotDone(
            f"the cluster cannot use {self.name} yet; upgrade Blizzard on every master and node. "
            "`blizzard status` names those that are behind"
        )


SMALL_MESSAGES = Feature("the short route for small messages", 2)
ARCHIVE = Feature("history on disk", 2)
QUIET_WAITING = Feature("dequeues that wait without asking again", 2)
MOVES_KEEP_TIMES = Feature("moves that keep delays", 2)
AVOIDING_SLOW_NODES = Feature("the avoidance of slow nodes", 2)
PARTIAL_READS = Feature("reads of part of a batch", 2)
RANKING = Feature("priorities and tenants", 2)
LIMITS = Feature("limits, jitter and delayed releases", 2)
SCHEDULES = Feature("schedules", 2)
TOPICS = Feature("topics", 2)
RESULTS = Feature("results and dependencies", 2)
BROWSING = Feature("calls that read, page or redrive by id, or list clients", 2)
BACKUPS = Feature("backups of a serving cluster", 2)
FEATURES = (SMALL_MESSAGES, ARCHIVE, RANKING, LIMITS, SCHEDULES, TOPICS, RESULTS, BROWSING, BACKUPS)
"""Those that `status` names while a server holds them back."""


def features_after(version: int) -> list[str]:
    return [feature.name for feature in FEATURES if feature.since > version]


def too_old(role: str, supported: int, current: int) -> str:
    return (
        f"the cluster uses version {current} of Blizzard's formats, and this {role} supports only "
        f"{supported}; upgrade Blizzard here. Its data is untouched"
    )
