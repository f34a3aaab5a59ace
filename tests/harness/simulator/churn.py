"""What an operator does during a run: adds and retires nodes, and changes `tolerate`."""

from blizzard.actors.client.core.calls import Write
from blizzard.wire.commands import Command, Configure, Retire
from tests.harness.history.calls import History
from tests.harness.simulator.client import SimClient
from tests.harness.simulator.cluster import Cluster

_OPERATOR_TIMEOUT_SECONDS = 10.0


class Churn:
    """Each node that leaves has a successor, so the healed cluster can keep every tolerance."""

    def __init__(self, cluster: Cluster, history: History) -> None:
        self._cluster = cluster
        self._history = history
        self._world = cluster.world
        self._random = cluster.world.random
        self._client: SimClient | None = None
        self._nodes_owed = 0
        self.told_to_retire: set[str] = set()

    def is_idle(self) -> bool:
        return self._client is None or not self._client.unfinished

    def join(self) -> None:
        self._world.counts["nodes joined"] += 1
        self._cluster.add_node().start()

    def join_later(self) -> None:
        self._nodes_owed += 1
        self._world.after(self._world.spread(0.01, 4.0), self._pay_node)

    def retire(self) -> None:
        node = self._random.choice(self._cluster.nodes)
        self.join()
        self.told_to_retire.add(node.id)
        self._command(Retire(node.id))

    def change_tolerate(self) -> None:
        plan = self._cluster.plan
        queue, lowest = self._random.choice(list(plan.tolerances.items()))
        self._world.counts["changes of tolerate"] += 1
        tolerate = self._random.randint(lowest, min(lowest + 2, plan.nodes - 1))
        self._command(Configure(queue, {"tolerate": tolerate}))

    def heal(self) -> None:
        while self._nodes_owed:
            self._pay_node()

    def _pay_node(self) -> None:
        if self._nodes_owed:
            self._nodes_owed -= 1
            self.join()

    def _command(self, command: Command) -> None:
        self._world.note("operator", str(command))
        self._client = self._client or SimClient(
            self._cluster, self._history, "operator", _OPERATOR_TIMEOUT_SECONDS
        )
        self._client.call(Write(command=command), lambda _result, _error: None)
