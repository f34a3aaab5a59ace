"""Faults that destroy what was synced. None takes a batch beyond its queue's tolerance."""

from collections import Counter
from collections.abc import Callable
from functools import partial

from blizzard.actors.runtime.storage.log import segment_name
from blizzard.wire.batch import Batch, decode_batch
from blizzard.wire.messages import Message
from tests.harness.simulator.churn import Churn
from tests.harness.simulator.cluster import Cluster, Directory, Machine, NodeMachine
from tests.harness.simulator.inspection import held, read

_RETRY_SECONDS = 0.4


class Harm:
    """A fault that cannot be afforded yet is tried again until the cluster is healed."""

    def __init__(self, cluster: Cluster, churn: Churn) -> None:
        self._cluster = cluster
        self._churn = churn
        self._world = cluster.world
        self._random = cluster.world.random
        self._losses: Counter[int] = Counter()
        """For each batch, the copies destroyed since it was last whole."""
        self._masters_own: Directory | None = None
        self._met_foreign_master = self._healed = False

    def heal(self) -> None:
        self._healed = True
        self._give_master_its_own()

    def excuses(self, machine: Machine) -> bool:
        """Whether the machine has a reason to refuse to run."""
        if machine is self._cluster.master:
            return self._masters_own is not None
        return self._met_foreign_master

    def wipe_node(self) -> None:
        self._attempt(partial(self._replace_directory, "wiped nodes", None))

    def lose_node(self) -> None:
        self._attempt(self._lose)

    def restore_node(self) -> None:
        node = self._random.choice(self._cluster.nodes)
        restore = partial(self._replace_directory, "restored nodes", node.back_up())
        self._world.after(self._world.spread(0.1, 3.0), self._attempt, restore, node)

    def flip_bit(self) -> None:
        self._attempt(partial(self._damage_log, "flipped bits"))

    def truncate_log(self) -> None:
        self._attempt(partial(self._damage_log, "truncated logs"))

    def damage_index(self) -> None:
        self._world.counts["damaged indexes"] += 1
        node = self._random.choice(self._cluster.nodes)
        node.kill()
        node.store.damaged = True
        node.start()

    def swap_master(self) -> None:
        """For a while, the master runs on an empty directory or on a backup."""
        master = self._cluster.master
        if self._world.chance(0.4):
            self._run_master_on(master.empty_directory(), None)
        elif master.process is not None and self._masters_own is None:
            backup = master.back_up(), master.actor.state.root.index
            self._world.after(self._world.spread(0.3, 3.0), self._run_master_on, *backup)

    def _run_master_on(self, directory: Directory, backup_index: int | None) -> None:
        cluster = self._cluster

        def can_tell(node: NodeMachine) -> bool:
            seen = node.batch_store.seen if node.process else None
            return seen is not None and seen.index > (backup_index or 0)

        def drops(sender: str, receiver: str, _message: Message) -> bool:
            # The promise is the nodes'. Clients, and nodes that know no better, would be misled.
            witnesses = [node.name for node in cluster.nodes if can_tell(node)]
            ends = {sender, receiver}
            return cluster.master.name in ends and ends.isdisjoint(witnesses)

        if self._healed or self._masters_own is not None:
            return
        self._world.counts["wiped masters" if backup_index is None else "restored masters"] += 1
        self._met_foreign_master |= backup_index is None
        self._masters_own = cluster.master.swap(directory)
        cluster.network.drops = drops
        cluster.master.start()
        self._world.after(self._random.uniform(0.3, 3.0), self._give_master_its_own)

    def _give_master_its_own(self) -> None:
        if self._masters_own is not None:
            self._cluster.master.swap(self._masters_own)
            self._masters_own = self._cluster.network.drops = None
            self._cluster.master.start()

    def _attempt(self, fault: Callable[[NodeMachine], bool], on: NodeMachine | None = None) -> None:
        if self._healed:
            return
        node = on or self._random.choice(self._cluster.nodes)
        can_judge = node.process and self._cluster.master_knows_best() and self._masters_own is None
        if not (can_judge and fault(node)):
            self._world.after(_RETRY_SECONDS, self._attempt, fault, on)

    def _replace_directory(self, name: str, backup: Directory | None, node: NodeMachine) -> bool:
        if not self._spend(name, node, held(node)):
            return False
        node.swap(backup or node.empty_directory())
        self._world.after(self._world.spread(0.005, 2.0), node.start)
        return True

    def _lose(self, node: NodeMachine) -> bool:
        staying = {each.id for each in self._cluster.nodes} - self._churn.told_to_retire
        if staying <= {node.id} or not self._spend("nodes lost", node, held(node)):
            return False
        self._cluster.remove(node)
        self._churn.join_later()
        return True

    def _damage_log(self, name: str, node: NodeMachine) -> bool:
        segment = self._random.choice(sorted(node.batch_store.storage.log.sizes))
        file = segment_name(segment)
        offset = self._random.randrange(max(1, node.disk.size(file)))
        # A flip in the last group looks like a torn tail, and takes what follows with it.
        batches = [
            batch
            for batch, copy in node.batch_store.index.items(0)
            if copy.segment == segment and copy.offset + copy.length > offset
        ]
        if not self._spend(name, node, batches):
            return False
        if name == "flipped bits":
            node.disk.flip_bit(file, offset, self._random.randrange(8))
        else:
            node.disk.lose_tail(file, offset)
        if self._world.chance(0.3):
            node.kill()
            node.start()
        return True

    def _spend(self, name: str, node: NodeMachine, batches: list[int]) -> bool:
        """Count the node's copies of these as destroyed, unless one of them cannot be spared."""
        doomed: dict[int, Batch] = {}
        for batch in filter(self._matters, batches):
            if block := read(node, batch):
                doomed[batch] = decode_batch(batch, block)
                tolerate = self._cluster.plan.tolerance_of(doomed[batch].queue)
                if self._losses[batch] and self._is_whole(batch, tolerate):
                    del self._losses[batch]
                if self._losses[batch] >= tolerate:
                    return False
        self._losses.update(doomed.keys())
        for content in doomed.values():
            self._cluster.copies_destroyed.update(content.bodies)
        self._world.counts.update({name: 1, "copies destroyed": len(doomed)})
        self._world.note(node.name, f"IS HARMED ({name}), and may lose {list(doomed)}")
        return True

    def _matters(self, batch: int) -> bool:
        state = self._cluster.master.actor.state
        return state.catalog.batches.get(batch) is not None or any(
            session.may_commit(batch) for session in state.root.sessions.values()
        )

    def _is_whole(self, batch: int, tolerate: int) -> bool:
        catalog = self._cluster.master.actor.state.catalog
        batch_row = catalog.batches.get(batch)
        listed = () if batch_row is None else catalog.nodes(batch_row)
        holders = [node for node in self._cluster.nodes if node.process and node.id in listed]
        return tolerate < len(listed) == sum(bool(read(node, batch)) for node in holders)
