"""What goes wrong during a run, and the healing that ends it. A new fault is one more method."""

import errno
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from blizzard.actors.runtime.storage.space import is_disk_full
from blizzard.wire.errors import CannotStart
from tests.harness.simulator.churn import Churn
from tests.harness.simulator.cluster import Cluster, Machine
from tests.harness.simulator.harm import Harm
from tests.harness.simulator.network import Weather
from tests.harness.simulator.workload import Workload

_DAY_SECONDS = 86_400.0


class Faults:
    def __init__(self, cluster: Cluster, workload: Workload) -> None:
        self._cluster = cluster
        self._workload = workload
        self._world = cluster.world
        self._random = cluster.world.random
        self._healed = False
        self.churn = Churn(cluster, workload.history)
        self._harm = Harm(cluster, self.churn)
        cluster.on_exit = self._on_exit

    def start(self) -> None:
        plan = self._cluster.plan
        self._cluster.network.weather = plan.weather
        # Runs that favour a few kinds reach what needs several faults of the same kind.
        kinds = {kind: weight * self._random.random() ** 2 for kind, weight in self.kinds().items()}
        for fault in self._random.choices(list(kinds), list(kinds.values()), k=plan.faults):
            self._world.after(self._random.uniform(0, plan.seconds), fault)
        for machine in self._cluster.machines:
            self._world.after(self._random.uniform(0, 0.05), self._boot, machine)
        for server in self._cluster.servers:
            if server.is_released:
                self._world.after(
                    self._random.uniform(0.15, 0.6) * plan.seconds, self._upgrade, server
                )

    def kinds(self) -> dict[Callable[[], None], float]:
        """Each fault, with its weight."""
        return {
            self.crash_master: 3,
            self.crash_node: 3,
            self.black_out: 1.5,
            self.end_client: 1.5,
            self.storm: 1,
            self.partition: 2,
            self.pause: 2,
            self.slow_node: 1.5,
            self.jump_clock: 0.5,
            self.fill_disk: 1.5,
            self.limit_node: 0.5,
            self.fail_sync: 1,
            self.churn.join: 1,
            self.churn.retire: 1.5,
            self.churn.change_tolerate: 1.5,
            self._harm.wipe_node: 1,
            self._harm.lose_node: 1,
            self._harm.restore_node: 1,
            self._harm.flip_bit: 1.5,
            self._harm.truncate_log: 1,
            self._harm.damage_index: 0.5,
            self._harm.swap_master: 2,
        }

    def heal(self) -> None:
        self._world.note("faults", "HEALED")
        self._healed = True
        self._cluster.network.weather = Weather()
        self._cluster.network.mend()
        self._harm.heal()
        self.churn.heal()
        for machine in self._cluster.machines:
            machine.disk.fuse.put_out()
            machine.disk.unsqueeze()
            machine.disk.syncs_to_fail = 0
            if machine.max_bytes is not None:
                machine.max_bytes = None
                machine.kill()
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

    def partition(self) -> None:
        names = self._names()
        self._random.shuffle(names)
        split = self._random.choice([1, len(names) - 1, self._random.randrange(1, len(names))])
        one_way = self._world.chance(0.5)
        self._world.counts["one-way partitions" if one_way else "partitions"] += 1
        self._world.note("faults", f"CUT {names[:split]} {'->' if one_way else '<->'} the rest")
        network = self._cluster.network
        network.cut(names[:split], names[split:])
        if not one_way:
            network.cut(names[split:], names[:split])
        self._world.after(self._random.uniform(0.1, 6.0), network.mend)

    def pause(self) -> None:
        processes = [machine.process for machine in self._cluster.machines if machine.process]
        processes.append(self._random.choice(self._workload.programs).client.process)
        self._world.counts["pauses"] += 1
        self._random.choice(processes).pause(self._world.spread(0.2, 6.0))

    def slow_node(self) -> None:
        if process := self._random.choice(self._cluster.nodes).process:
            self._world.counts["slow nodes"] += 1
            left = self._cluster.plan.seconds - self._world.now
            process.slow_down(self._random.choice([0.15, 0.45]), min(left, 6.0))

    def jump_clock(self) -> None:
        """Apart from schedules, only a master or a client that is starting reads the wall clock."""
        self._world.counts["clock jumps"] += 1
        jump = self._random.choice([-_DAY_SECONDS, _DAY_SECONDS])
        if self._cluster.plan.schedule_seconds and self._world.chance(0.5):
            # Back over due times that have fired, which the clock then passes again.
            jump = -1.5
        if self._world.chance(0.5):
            history = self._workload.history
            history.clock_steady_until = min(history.clock_steady_until, self._world.now)
            self._cluster.master.wall_skew += jump
            if not self._cluster.plan.schedule_seconds or self._world.chance(0.5):
                self.crash_master()
        else:
            self._workload.wall_skew += jump
            self.end_client()

    def fill_disk(self) -> None:
        machine = self._random.choice(self._cluster.machines)
        self._world.counts["full disks"] += 1
        self._world.note(machine.name, "RUNS OUT OF SPACE")
        self._cluster.space_was_short = True
        machine.disk.squeeze(self._random.choice([0, 30, 300, 3000]))
        self._world.after(self._random.uniform(0.5, 5.0), machine.disk.unsqueeze)

    def limit_node(self) -> None:
        node = self._random.choice(self._cluster.nodes)
        self._world.counts["size limits"] += 1
        self._cluster.space_was_short = True
        node.max_bytes = self._random.randint(6, 12) * self._cluster.plan.tuning.segment_bytes
        self._bring_down([node], power=False)

    def fail_sync(self) -> None:
        self._random.choice(self._cluster.machines).disk.syncs_to_fail = self._random.randint(1, 2)

    def _upgrade(self, server: Machine) -> None:
        self._world.counts["servers upgraded"] += 1
        server.upgrade()
        if server in self._cluster.machines:
            self._world.after(self._world.spread(0.005, 0.5), self._boot, server)

    def _names(self) -> list[str]:
        names = [machine.name for machine in self._cluster.machines]
        return names + [program.client.name for program in self._workload.programs]

    def _on_exit(self, machine: Machine, error: OSError | CannotStart) -> None:
        """A supervisor restarts a process that had reason to end."""
        reason: str | None
        if isinstance(error, CannotStart) and machine.is_released and "upgrade" in str(error):
            reason = "released servers refused"
        elif isinstance(error, CannotStart):
            reason = "refusals to start" if self._harm.excuses(machine) else None
        elif is_disk_full(error):
            # A master can use up even its reserve. A node that is serving has no such excuse.
            serving = machine.role == "node" and machine.has_joined()
            reason = None if serving else "exits for lack of space"
        else:
            reason = "failed syncs" if error.errno == errno.EIO else None
        if reason is None:
            raise error
        self._world.counts[reason] += 1
        self._world.after(self._world.spread(0.05, 1.0), machine.start)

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
