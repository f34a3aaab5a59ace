"""Real masters on a real etcd. The races are in the simulator's tests."""

import itertools
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from datetime import datetime
from types import SimpleNamespace

import pytest

from blizzard import Client, Item, Unreachable
from blizzard.actors.master.failover.etcd import Etcd, EtcdSettings
from tests.harness.mixed import enqueue_mixed
from tests.harness.processes import PATIENCE_SECONDS, call_blizzard, drain, run_blizzard, wait_until
from tests.tasks import jobs
from tests.tasks.conftest import running_worker


@contextmanager
def mixed_enqueues(address, name):
    """Like `steady_enqueues`, with overlapping calls that take both routes."""
    sent, stop = [], threading.Event()
    with ThreadPoolExecutor(1) as pool:
        producer = pool.submit(enqueue_mixed, address, name, stop, sent)
        try:
            yield sent
        finally:
            stop.set()
            producer.result()


@contextmanager
def steady_enqueues(queue):
    """Yields the confirmed bodies, as they grow. Any error that the producer saw is raised."""
    sent, stop = [], threading.Event()

    def produce():
        for number in itertools.count(step=20):
            if stop.wait(0.02):
                return
            bodies = [b"%d" % each for each in range(number, number + 20)]
            queue.enqueue_many(bodies)
            sent.extend(bodies)

    with ThreadPoolExecutor(1) as pool:
        producer = pool.submit(produce)
        try:
            yield sent
        finally:
            stop.set()
            producer.result()


@contextmanager
def steady_tasks(address, directory, monkeypatch):
    """A chain of calls that grows, beside one call that runs all the while."""
    monkeypatch.setenv("BLIZZARD_MASTER", address)
    marks, gate, stop = directory / "marks", directory / "gate", threading.Event()

    def count():
        last, length = jobs.add.submit(0), 0
        while not stop.wait(0.05):
            last, length = jobs.add.submit(last, 1), length + 1
            assert last.result(PATIENCE_SECONDS) == length

    worker = running_worker(address, directory / "worker.log", "--processes", 1, "--concurrency", 2)
    with jobs.app, worker, ThreadPoolExecutor(1) as pool:
        running = jobs.gated.submit(marks, gate)
        wait_until(marks.exists)
        caller = pool.submit(count)
        try:
            yield
        finally:
            stop.set()
            caller.result()
        gate.touch()
        assert jobs.add.submit(running).result(PATIENCE_SECONDS) == len(jobs.marks_in(marks)) == 1


def wait_for_more(sent):
    count = len(sent)
    wait_until(lambda: len(sent) > count + 100)


def test_wiping_the_leader_again_and_again_loses_nothing_and_shows_no_error(group, monkeypatch):
    group.start_all()
    with Client(group.address) as client:
        queue, side = client.create_queue("load"), client.create_queue("side")
        first_id = side.enqueue(b"once", dedup_id="order-17")
        held = side.dequeue(wait=5)
        mixed, ticks = client.create_queue("mixed"), client.create_queue("ticks")
        client.schedule("tick", ticks, b"", every=0.5, overlap=True, catch_up=100)
        ranked = client.create_queue("ranked", tenant_rate=(1, 3600))
        ranked.enqueue_many([Item(b"allowed", tenant="a"), Item(b"held back", tenant="a")])
        assert drain(ranked) == [b"allowed"]
        ranked.enqueue_many([b"plain", Item(b"urgent", priority=1, tenant="b")])
        topic = client.create_topic("news", retention=3600)
        topic.subscribe(live := client.create_queue("live"))
        with (
            steady_tasks(group.address, group.directory, monkeypatch),
            steady_enqueues(queue) as sent,
            mixed_enqueues(group.address, "mixed") as mixed_sent,
            steady_enqueues(SimpleNamespace(enqueue_many=topic.publish_many)) as published,
        ):
            for _ in range(3):
                wait_for_more(sent)
                wait_for_more(mixed_sent)
                leader = group.settle()
                group.wipe(leader)
                wait_for_more(sent)
                group.start(leader)
        assert side.enqueue(b"twice", dedup_id="order-17") == first_id
        assert side.dequeue() is None
        held.ack()
        assert drain(queue) == sent
        assert drain(mixed) == mixed_sent
        topic.subscribe(late := client.create_queue("late"), since=0)
        assert drain(live) == drain(late) == published
        assert drain(ranked) == [b"urgent", b"plain"]
        count = ticks.stats()["enqueued"]
        wait_until(lambda: ticks.stats()["enqueued"] > count)
        dues = [datetime.fromisoformat(each.headers["due"]) for each in ticks.peek(10_000)]
        assert {(b - a).total_seconds() for a, b in itertools.pairwise(dues)} == {0.5}


def test_a_paused_leader_exits_when_it_wakes_and_rejoins_as_a_standby(group):
    group.start_all()
    leader = group.settle()
    process = group.children[leader].process
    with Client(group.address) as client:
        queue = client.create_queue("load")
        with steady_enqueues(queue) as sent:
            process.send_signal(signal.SIGSTOP)
            wait_for_more(sent)
            process.send_signal(signal.SIGCONT)
            assert process.wait(30) == 1
            group.start(leader)
            assert group.settle() != leader
        assert drain(queue) == sent
    assert "another master has taken the lead" in group.log(leader)


def test_a_planned_stop_gives_up_the_lease_and_status_shows_the_roles(pair, etcd):
    pair.start("master-1", *pair.nodes)
    pair.settle(masters=1)
    assert b"no standby is in sync" in call_blizzard("status", "--master", pair.address).stdout
    pair.start("master-2")
    pair.settle(masters=2)
    # Given only a standby, a client still finds the leader.
    shown = call_blizzard("status", "--master", pair.masters["master-2"]).stdout.decode()
    assert f"master {pair.masters['master-1']} (leader)" in shown
    assert f"master {pair.masters['master-2']} (standby, in sync" in shown
    assert "warning" not in shown

    standby = pair.children["master-2"].process
    standby.send_signal(signal.SIGSTOP)
    pair.children["master-1"].process.terminate()
    assert pair.children["master-1"].process.wait(30) == 0
    with closing(Etcd(EtcdSettings(etcd.url))) as registry:
        assert not registry.read().is_led
    standby.send_signal(signal.SIGCONT)


def test_a_single_master_founds_a_group_and_all_survive_a_power_cut(group, etcd):
    in_a_group, group.master_flags = group.master_flags, []
    group.start("master-2", *group.nodes)
    with Client(group.address) as client:
        queue = client.create_queue("kept")
        queue.enqueue(b"from before")
        group.kill("master-2")
        group.master_flags = in_a_group
        group.start(*group.masters)
        assert group.settle() == "master-2"
        queue.enqueue(b"from the group")

        group.close()
        etcd.kill()
        group.start("master-1", "master-3", *group.nodes)
        etcd.start()
        assert drain(queue) == [b"from before", b"from the group"]
    refusal = run_blizzard("master", "--dir", group.directory / "master-2")
    assert b"start it with --etcd" in refusal.stderr


def test_service_outlasts_etcd_and_its_data(pair, etcd):
    pair.start_all()
    with Client(pair.address) as client:
        queue = client.create_queue("load")
        with steady_enqueues(queue) as sent:
            etcd.wipe()
            wait_until(lambda: any("until etcd answers" in w for w in client.status()["warnings"]))
            wait_for_more(sent)
            etcd.start()
            with closing(Etcd(EtcdSettings(etcd.url))) as registry:
                wait_until(lambda: registry.read().is_led)
            pair.wipe(pair.settle())
            wait_for_more(sent)
        assert drain(queue) == sent


def test_only_promote_lets_a_group_go_on_after_it_and_etcd_were_lost_together(pair, etcd):
    pair.start_all()
    with Client(pair.address) as client:
        client.create_queue("kept").enqueue(b"still here")
    leader = pair.settle()
    promote = ["promote", "--dir", pair.directory / leader, "--etcd", etcd.url, "--yes"]
    assert b"locked by another" in call_blizzard(*promote).stderr
    pair.kill(*pair.masters)
    etcd.wipe()
    etcd.start()
    pair.start(leader)
    wait_until(lambda: "blizzard promote" in pair.log(leader))
    with Client(pair.address, timeout=1) as client, pytest.raises(Unreachable, match="standbys"):
        client.status()

    pair.kill(leader)
    assert call_blizzard(*promote).returncode == 0
    pair.start(*pair.masters)
    assert pair.settle() == leader
    pair.kill(*pair.masters)

    assert call_blizzard(*promote[:3], "--alone", "--yes").returncode == 0
    pair.master_flags = []
    pair.start(leader)
    with Client(pair.address) as client:
        assert drain(client.queue("kept")) == [b"still here"]


def test_a_group_that_lost_every_disk_goes_on_from_what_recover_builds(pair, etcd):
    pair.start_all()
    with Client(pair.address) as client:
        client.create_queue("kept").enqueue(b"on the nodes")
    pair.close()
    for name in pair.masters:
        pair.wipe(name)
    rebuilt, nodes = pair.directory / "master-1", [pair.directory / name for name in pair.nodes]
    assert call_blizzard("recover", "--dir", rebuilt, *nodes).returncode == 0
    promote = ["promote", "--dir", rebuilt, "--etcd", etcd.url, "--yes"]
    # It is refused until the lost leader's lease has run out.
    with closing(Etcd(EtcdSettings(etcd.url))) as registry:
        wait_until(lambda: not registry.read().is_led)
    assert call_blizzard(*promote).returncode == 0
    pair.start_all()
    pair.wipe("master-1")
    with Client(pair.address) as client:
        assert drain(client.queue("kept")) == [b"on the nodes"]
