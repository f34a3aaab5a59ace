"""What goes wrong during a run, and the healing that ends it. A new fault is one more method."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from tests.sim.cluster import Cluster, Machine
from tests.sim.network import Weather
from tests.sim.workload import Workload


class Faults:
    def __init__(self, cluster: Cluster, workload: Workload) -> None:
        self._cluster = cluster
        self._workload = workload
        self._world = cluster.world
        self._random = cluster.world.random
        self._healed = False

    def start(self) -> None:
        plan = self._cluster.plan
        self._cluster.network.weather = plan.weather
        kinds: dict[Callable[[], None], float] = {
            self.crash_master: 3,
            self.crash_node: 3,
            self.black_out: 1.5,
            self.end_client: 1.5,
            self.storm: 1,
        }
        for fault in self._random.choices(list(kinds), list(kinds.values()), k=plan.faults):
            self._world.after(self._random.uniform(0, plan.seconds), fault)
        for machine in self._cluster.machines:
            self._world.after(self._random.uniform(0, 0.05), self._boot, machine)

    def heal(self) -> None:
        self._world.note("faults", "HEALED")
        self._healed = True
        self._cluster.network.weather = Weather()
        for machine in self._cluster.machines:
            machine.disk.fuse.put_out()
        self._cluster.start()

    def crash_master(self) -> None:
        self._crash([self._cluster.master], self._world.chance(0.6))

    def crash_node(self) -> None:
        self._crash([self._random.choice(self._cluster.nodes)], self._world.chance(0.6))

    def black_out(self) -> None:
        self._crash(self._cluster.machines, power=True)

    def end_client(self) -> None:
        self._world.counts["clients ended"] += 1
        program = self._random.choice(self._workload.programs)
        self._workload.replace(program, politely=self._world.chance(0.3))

    def storm(self) -> None:
        """Nearly every message is lost for a while."""
        self._world.counts["storms"] += 1
        weather = self._cluster.plan.weather
        self._set_weather(replace(weather, loss=self._random.choice([0.5, 0.9, 1.0])))
        self._world.after(self._random.uniform(0.1, 3.0), self._set_weather, weather)

    def _set_weather(self, weather: Weather) -> None:
        if not self._healed:
            self._world.note("faults", str(weather))
            self._cluster.network.weather = weather

    def _crash(self, machines: Sequence[Machine], power: bool) -> None:
        calamity = partial(self._bring_down, machines, power)
        trigger = self._random.choice(machines)
        if trigger.process is None or self._world.chance(0.25):
            calamity()
        else:
            trigger.at_disk_step(self._random.randint(1, 25), calamity)

    def _bring_down(self, machines: Sequence[Machine], power: bool) -> None:
        self._world.counts["power cuts" if power else "kills"] += 1
        for machine in machines:
            if power:
                machine.cut_power()
            else:
                machine.kill()
            self._world.after(self._world.spread(0.005, 3.0), self._boot, machine)

    def _boot(self, machine: Machine) -> None:
        if machine.process is None and not self._healed:
            if not self._cluster.plan.calm and self._world.chance(0.2):
                calamity = partial(self._bring_down, [machine], self._world.chance(0.6))
                machine.at_disk_step(self._random.randint(1, 16), calamity)
            machine.start()
