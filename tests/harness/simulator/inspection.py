"""What is really on the nodes' disks, held against what the master says."""

from collections.abc import Iterator

import msgspec

from blizzard.actors.master.state.catalog import Catalog
from blizzard.actors.master.state.queues.queue_index import QueueIndex
from blizzard.actors.node.batch_store import Put
from blizzard.actors.runtime.storage.log import Location
from blizzard.actors.runtime.storage.pages import PagePool
from blizzard.wire.versions import VERSION
from tests.harness.simulator.cluster import Cluster, NodeMachine
from tests.harness.simulator.group.audit import group_flaws
from tests.harness.simulator.group.cluster import GroupCluster
from tests.harness.simulator.lane_flaws import lane_flaws
from tests.harness.simulator.result_flaws import result_flaws
from tests.harness.simulator.topic_flaws import topic_flaws

# The segment being written, four spares and the reserve, each with overshoot.
_IDLE_SEGMENTS_MAX = 10


def held(node: NodeMachine) -> list[int]:
    return [batch for batch, _ in node.batch_store.index.items(0)]


def read(node: NodeMachine, batch: int) -> bytes | None:
    """The node's copy, if it is intact. Unlike a fetch, this tells the node nothing of damage."""
    copy = node.batch_store.index.get(batch)
    content = copy and node.batch_store.storage.log.read(
        Location(copy.segment, copy.offset, copy.length)
    )
    return msgspec.msgpack.decode(content, type=Put).block if content else None


def flaws(cluster: Cluster) -> Iterator[str]:
    """Whatever repair, scrubbing and collection have still to do."""
    if any(machine.process is None for machine in cluster.machines):
        yield "a process is not running"
        return
    if isinstance(cluster, GroupCluster) and (flaw := next(group_flaws(cluster), None)):
        yield flaw
        return
    master = cluster.master.actor
    status, catalog = master.status.cluster(), master.state.catalog
    if not status["safe"] or status["repair"]["bytes_left"]:
        yield f"status is not safe: {status}"
    if catalog.tallies != Catalog(PagePool({}, 1), catalog.placement_groups, {}).tallies:
        yield "the catalog's tallies differ from its placement groups"
    if vars(master.state.queue_index) != vars(QueueIndex(master.state.root.queue_rows.values())):
        yield "the index of queues differs from the queues"
    for queue in master.state.queues.values():
        if queue.row.is_queue:
            yield from lane_flaws(queue)
    yield from topic_flaws(master.state)
    yield from result_flaws(master.state)
    if catalog.landing:
        yield f"batches {list(catalog.landing)} have not landed"
        return
    if master.state.root.version < VERSION and not any(of.is_released for of in cluster.machines):
        yield "every server is new, and the cluster keeps to an old version"
    listed = dict(catalog.batches.items(0))
    for node in cluster.nodes:
        for batch in held(node):
            if batch not in listed or node.id not in catalog.nodes(listed[batch]):
                yield f"{node.name} keeps batch {batch}, which it should not have"
    by_id = {node.id: node for node in cluster.nodes}
    zones = len({node.zone for node in cluster.nodes})
    for batch, batch_row in listed.items():
        placement_group = catalog.placement_groups[batch_row.placement_group]
        wanted = [queue_row.settings.copies for queue_row in master.state.owners(placement_group)]
        if not wanted:
            yield f"batch {batch} is kept for no queue"
            continue
        copies = max(wanted)
        holders = [
            by_id[id] for id in placement_group.nodes if id in by_id and read(by_id[id], batch)
        ]
        if not len(holders) == len(placement_group.nodes) == copies:
            yield f"batch {batch} needs {copies} copies; it has {len(holders)} of {placement_group}"
        elif len({node.zone for node in holders}) < min(copies, zones):
            yield f"batch {batch} could be in more zones than {placement_group.nodes} are"


def leftovers(cluster: Cluster) -> Iterator[str]:
    """Whatever still takes up space after every queue has been drained."""
    yield from flaws(cluster)
    if cluster.plan.topics or cluster.plan.has_results:
        master = cluster.master.actor
        state = master.state
        if used := [name for name, table in vars(state.dependencies).items() if table]:
            yield f"no message is unfinished, but the dependencies have {used}"
        if master._endings.watched or master._tracking.progress.reports:
            yield "no message is unfinished, but the master keeps watches or progress"
        if batches := [batch for batch, _ in state.catalog.batches.items(0)]:
            yield f"batches {batches} are kept, though no queue or topic needs them"
        if deleted := [each.row.name for each in state.queues.values() if each.row.deleted]:
            yield f"{deleted} are deleted, and still in the master's state"
    for machine in cluster.machines:
        logs = [name for name in machine.disk.names() if name.endswith(".log")]
        size = machine.disk.used_bytes() - machine.disk.store_bytes
        if len(logs) > 2 or size > _IDLE_SEGMENTS_MAX * cluster.plan.tuning.segment_bytes + 4096:
            yield f"{machine.name} still uses {size} bytes: {machine.disk.names()}"
