"""The cluster's status and the gateway's own counts, as Prometheus reads them."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, get_args

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from blizzard.actors.client.api.values.shapes import HeldBackBy
from blizzard.actors.gateway.sqs.calls import TARGET_PREFIX
from blizzard.actors.gateway.sqs.operations import OPERATIONS

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
NODE_STATES = ("up", "suspect", "dead", "retiring")
MESSAGE_STATES = ("ready", "leased", "delayed", "dead")

# The field of the status, the metric and its meaning. A name that ends in `_total` is a counter.
_CLUSTER = [
    ("safe", "safe", "1 if every message has all its copies."),
    ("under_replicated", "under_replicated_messages", "Messages that are short of copies."),
    ("unavailable", "unavailable_messages", "Messages with no living copy."),
]
_REPAIR = [
    ("bytes_left", "repair_left_bytes", "What repair has still to copy."),
    ("bytes_copied", "repair_copied_bytes_total", "What repair has copied."),
]
_MASTER = [
    ("leader", "master_leader", "1 for the master that decides."),
    ("in_sync", "master_in_sync", "1 if this master could take over."),
    ("lag", "master_lag_records", "How far this master is behind the leader."),
]
_NODE = [
    ("bytes", "node_used_bytes", "What the node stores."),
    ("free_bytes", "node_free_bytes", "What more the node can store."),
]
_QUEUE = [
    ("bytes", "queue_bytes", "The size of the unfinished messages."),
    ("oldest_age", "queue_oldest_age_seconds", "The age of the first unfinished message, or 0."),
    (
        "oldest_ready_age",
        "queue_oldest_ready_age_seconds",
        "How long the oldest ready message has been ready, or 0.",
    ),
    (
        "history_cut_to",
        "queue_history_cut_to_seconds",
        "How much history is left if the master's --max-history has cut it, or 0.",
    ),
    ("waiting_consumers", "queue_waiting_consumers", "Dequeues that wait for a message."),
    ("paused", "queue_paused", "1 if the queue is paused."),
    ("enqueued", "queue_enqueued_total", "Messages ever added."),
    ("done", "queue_done_total", "Messages ever acknowledged."),
]
_TOPIC = [
    ("subscriptions", "topic_subscriptions", "The queues that are subscribed."),
    ("replaying", "topic_replaying_subscriptions", "Those with a replay under way."),
    ("retained", "topic_retained_messages", "Messages that are kept for replay."),
    ("bytes", "topic_retained_bytes", "Their size."),
    ("published", "topic_published_total", "Messages ever published."),
    ("missed", "topic_missed_total", "Deliveries to a deleted queue that had no fallback."),
]

Rows = Sequence[tuple[Sequence[str], Mapping[str, Any]]]


class Metrics(Collector):
    def __init__(self) -> None:
        self._sqs_calls: Counter[tuple[str, int]] = Counter()
        self._sns_calls: Counter[tuple[str, int]] = Counter()
        self._pages: Counter[int] = Counter()
        self._status: Mapping[str, Any] | None = None
        self._registry = CollectorRegistry()
        self._registry.register(self)
        ProcessCollector(registry=self._registry)

    def count_sqs_call(self, target: str, status: int) -> None:
        # Callers choose the target, so unknown ones share a label, or the series would be endless.
        operation = target.removeprefix(TARGET_PREFIX)
        self._sqs_calls[operation if operation in OPERATIONS else "other", status] += 1

    def count_sns_call(self, action: str, status: int) -> None:
        """`action` is one that the gateway has, or empty."""
        self._sns_calls[action or "other", status] += 1

    def count_page(self, status: int) -> None:
        self._pages[status] += 1

    def render(self, status: Mapping[str, Any] | None) -> bytes:
        """Without a status, the cluster's series are left out rather than shown stale."""
        self._status = status
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        for service, counts in (("sqs", self._sqs_calls), ("sns", self._sns_calls)):
            name, meaning = (
                f"gateway_{service}_requests_total",
                f"{service.upper()} calls answered.",
            )
            calls = _family(name, meaning, "operation", "status")
            for (operation, status), count in counts.items():
                calls.add_metric([operation, str(status)], count)
            yield calls
        pages = _family("gateway_page_requests_total", "Other requests answered.", "status")
        for status, count in self._pages.items():
            pages.add_metric([str(status)], count)
        reachable = _family("master_reachable", "1 if the master answered this gateway.")
        reachable.add_metric([], self._status is not None)
        yield from (pages, reachable)
        if self._status is not None:
            yield from _cluster_metrics(self._status)


def _cluster_metrics(status: Mapping[str, Any]) -> Iterator[Metric]:
    masters = [
        ([master["address"]], {**master, "leader": master["role"] == "leader"})
        for master in status["masters"]
    ]
    nodes = [([node["id"]], node) for node in status["nodes"]]
    queues = [([queue["name"]], queue) for queue in status["queues"]]
    yield from _table(_CLUSTER, [], [([], status)])
    yield from _table(_REPAIR, [], [([], status["repair"])])
    yield from _table(_MASTER, ["master"], masters)
    yield from _table(_NODE, ["node"], nodes)
    yield from _table(_QUEUE, ["queue"], queues)
    topics = [([topic["name"]], topic) for topic in status.get("topics", ())]
    yield from _table(_TOPIC, ["topic"], topics)

    warnings = _family("warnings", "How many warnings `blizzard status` shows.")
    warnings.add_metric([], len(status["warnings"]))
    states = _family("node_state", "1 for the state that the node is in.", "node", "state")
    for labels, node in nodes:
        for state in NODE_STATES:
            states.add_metric([*labels, state], node["state"] == state)
    messages = _family("queue_messages", "Messages in each state.", "queue", "state")
    targets = _family("queue_takes_dead_letters", "1 if it is another's dead_queue.", "queue")
    held_back = _family(
        "queue_held_back", "1 for what keeps its ready messages from going.", "queue", "by"
    )
    dead_queues = {queue["dead_queue"] for _, queue in queues}
    for labels, queue in queues:
        targets.add_metric(labels, queue["name"] in dead_queues)
        for state in MESSAGE_STATES:
            messages.add_metric([*labels, state], queue[state])
        for cause in _causes_possible(queue):
            held_back.add_metric([*labels, cause], queue.get("held_back_by") == cause)
    yield from (warnings, states, messages, targets, held_back)
    yield from _upgrade_metrics(status)


def _upgrade_metrics(status: Mapping[str, Any]) -> Iterator[Metric]:
    for role, name in (("master", "address"), ("node", "id")):
        releases = _family(f"{role}_release", "1 for the release that it runs.", role, "release")
        for server in status[f"{role}s"]:
            if server["release"]:
                releases.add_metric([server[name], server["release"]], 1)
        yield releases
    clients = _family("clients", "Connected clients.", "release")
    for group in status["clients"]:
        clients.add_metric([group["release"]], group["count"])
    upgrade = status["upgrade"]
    version = _family("cluster_version", "The version of the formats that the cluster uses.")
    version.add_metric([], upgrade["version"])
    behind = _family("upgrade_waiting_servers", "Servers whose upgrade the next version waits for.")
    behind.add_metric([], len(upgrade["waits_for"]))
    features = _family("feature_waiting", "1 for a feature that waits for that.", "feature")
    for feature in upgrade["features"]:
        features.add_metric([feature], 1)
    yield from (clients, version, behind, features)


def _causes_possible(queue: Mapping[str, Any]) -> list[str]:
    """A setting that is off needs no series, and most queues have all of them off."""
    return [each for each in get_args(HeldBackBy) if each in ("pause", "key") or queue.get(each)]


def _table(fields: list[tuple[str, str, str]], labels: list[str], rows: Rows) -> Iterator[Metric]:
    for field, name, meaning in fields:
        family = _family(name, meaning, *labels)
        for values, row in rows:
            # A master of the first release lacks some.
            family.add_metric(values, row.get(field) or 0)
        yield family


def _family(name: str, meaning: str, *labels: str) -> CounterMetricFamily | GaugeMetricFamily:
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    return kind(f"blizzard_{name}", meaning, labels=labels)
