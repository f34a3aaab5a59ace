"""What may pass a write that cannot be placed, and what may not, by either route."""

import pytest

from blizzard.actors.client.core import calls
from blizzard.wire.commands import CreateQueue, DeleteQueue, Purge
from blizzard.wire.errors import NotEnoughNodes, QueueNotFound, Unreachable
from blizzard.wire.messages import Store
from blizzard.wire.values import Verdict
from tests.harness.history.calls import NEVER, Outcome
from tests.harness.simulator.script import Script
from tests.harness.simulator.stage import QUEUE, staged

WIDE = "wide"
SMALL = 50
# Far less than the pause before a resend.
PROMPTLY = 0.2


class Scene:
    """Three nodes, and a queue that needs four."""

    def __init__(self, stage, padding):
        self.stage, self.script, self._padding = stage, Script(stage), padding
        stage.command(CreateQueue(WIDE, {"tolerate": 3}))
        self.client = self.script.client()

    def write(self, *bodies, settled=()):
        """Those that begin with w go to the wide queue."""
        drafts = [
            (WIDE, [body.ljust(self._padding, b".")]) if body.startswith(b"w") else (QUEUE, [body])
            for body in bodies
        ]
        self.client.write(lambda *_: None, drafts, settled)
        return self.stage.history.writes[-1]

    def passes(self, *writes):
        self.stage.until(lambda: all(each.outcome is Outcome.DONE for each in writes), PROMPTLY)

    def wait_in_vain(self, *writes):
        self.stage.world.run_for(2)
        assert all(each.end == NEVER for each in writes)

    def drain_wide(self):
        taken = []
        self.client.take(lambda held, _: taken.append(held), (WIDE,), 100, 0.0)
        self.stage.until(lambda: taken)
        self.script.ack(self.client, taken[0])
        return [each.receipt.message.body.rstrip(b".") for each in taken[0]]


@pytest.fixture(params=[0, 2 * SMALL], ids=["small", "large"])
def scene(request):
    with staged(inline_bytes=SMALL) as stage:
        yield Scene(stage, request.param)


def test_acks_and_other_queues_pass_and_its_own_queue_keeps_its_order(scene):
    scene.script.finish(scene.write(b"held"))
    [held] = scene.script.take(scene.client)
    before, first = scene.write(b"a"), scene.write(b"w1")
    ack, second = scene.write(settled=[(held, Verdict.ACK)]), scene.write(b"w2")
    scene.passes(before, ack, scene.write(b"b"))
    scene.wait_in_vain(first, second)
    # More than may be in flight, in calls that cannot share a commit.
    many = [scene.write(b"w%d" % n, b"w%d+" % n) for n in range(3, 200)]
    scene.passes(scene.write(b"c"))
    scene.stage.join()
    scene.script.finish(first, second, *many, scene.write(b"w last"))
    drained = [body for _ in range(4) for body in scene.drain_wide()]
    assert drained[:4] + drained[-1:] == [b"w1", b"w2", b"w3", b"w3+", b"w last"]
    assert scene.script.judge() == [b"a", b"b", b"c"]


def test_a_write_to_two_queues_is_passed_in_neither(scene):
    both = scene.write(b"w1", b"a")
    later = scene.write(b"b")
    scene.wait_in_vain(both, later)
    scene.stage.join()
    scene.script.finish(both, later)
    assert scene.drain_wide() == [b"w1"]
    assert scene.script.judge() == [b"a", b"b"]


def test_an_ack_with_a_successor_is_not_passed_by_a_nack_of_its_message(scene):
    scene.script.finish(scene.write(b"held"))
    [held] = scene.script.take(scene.client)
    ack = scene.write(b"w1", settled=[(held, Verdict.ACK)])
    nack = scene.write(settled=[(held, Verdict.NACK)])
    scene.wait_in_vain(ack, nack)
    scene.stage.join()
    scene.script.finish(ack, nack)
    assert (ack.outcome, nack.outcome) == (Outcome.DONE, Outcome.NOT_DONE)


@pytest.mark.parametrize("pause", [0, 1], ids=["at once", "later"])
def test_a_command_on_its_queue_does_not_pass(scene, pause):
    write = scene.write(b"w1")
    scene.stage.world.run_for(pause)
    purge = scene.stage.begin(scene.client, calls.Write(command=Purge(WIDE)))
    scene.wait_in_vain(write)
    assert not purge.done()
    scene.stage.join()
    assert [count for _, _, count in scene.stage.finish(purge)["messages"]] == [1]


def test_a_write_that_is_only_slow_is_not_passed(scene):
    scene.stage.lose(Store)
    scene.stage.command(CreateQueue("other", {}))
    slow = scene.write(b"large".ljust(2 * SMALL, b"."))
    other = scene.stage.begin(scene.client, calls.Write((calls.Draft("other", [b"x"], 1),)))
    scene.wait_in_vain(slow)
    assert not other.done()


def test_a_write_that_times_out_behind_slow_ones_is_an_outage_that_workers_wait_out(scene):
    stage, client = scene.stage, scene.script.client(timeout=1)
    stage.lose(Store)
    drafts = (calls.Draft(QUEUE, [bytes(2 * SMALL)], 2 * SMALL),) * 2
    writes = [stage.begin(client, calls.Write(drafts)) for _ in range(300)]
    with pytest.raises(Unreachable, match="the writes before this one"):
        stage.finish(writes[-1])


def test_it_fails_in_its_time_and_frees_what_followed(scene):
    stage = scene.stage
    scene.client = scene.script.client(timeout=3)
    drafts = calls.Draft(WIDE, [b"w"], 1), calls.Draft(QUEUE, [b"never"], 5)
    doomed = stage.begin(scene.client, calls.Write(drafts))
    stage.world.run_for(1)
    follower = scene.write(b"a")
    with pytest.raises(NotEnoughNodes, match="keeps 4 copies"):
        stage.finish(doomed, within=2.2)
    scene.passes(follower)
    assert scene.script.judge() == [b"a"]


def test_it_fails_once_its_queue_is_deleted(scene):
    write = scene.stage.begin(scene.client, calls.Write((calls.Draft(WIDE, [b"w"], 1),)))
    scene.stage.world.run_for(1)
    scene.stage.command(DeleteQueue(WIDE))
    with pytest.raises(QueueNotFound):
        scene.stage.finish(write, within=1)
