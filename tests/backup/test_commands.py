"""`blizzard backup` and `restore`, on real processes and files."""

import json
import shutil
import threading
from collections import Counter
from contextlib import closing
from itertools import pairwise
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

import blizzard
from blizzard import CannotStart, LocalCluster
from blizzard.actors.runtime.storage.disk import FileDisk
from blizzard.backup import files
from blizzard.cli.app import make_app
from tests.harness.processes import drain, large, run_blizzard, wait_until
from tests.security.rig import Rig

STAGES = "one", "two", "three"
TRAVELLERS = [(large(b"%d" % n) if n % 10 == 0 else b"%d" % n) for n in range(300)]
LARGE_RESULT = b"result" * 10_000
# Enough that the oldest leave the master's memory for its archive.
ARCHIVED = 3000


def run(*arguments):
    """In this process. Returns what it printed, or raises its error."""
    result = CliRunner().invoke(make_app(arguments[0]), map(str, arguments), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def furnish(client):
    """Something of every kind that a cluster keeps. Returns the ids that matter."""
    kept = client.create_queue("kept", tolerate=0, max_attempts=7, rate=(500, 2))
    small, big, _ = kept.enqueue_many([b"small", b"big", b"doomed"])
    kept.dequeue().ack(result=b"small result")
    kept.dequeue().ack(result=LARGE_RESULT)
    kept.dequeue().reject("no good")
    awaited = kept.enqueue(b"input", key="k", headers={"h": "v"}, priority=3, tenant="t")
    dependant = kept.enqueue(b"dependant", after=[awaited])
    kept.enqueue(b"once", dedup_id="d", delay=3600)
    topic = client.create_topic("news", retention=3600)
    topic.subscribe(client.create_queue("german"), where={"land": ["de"]})
    for land in ("de", "fr"):
        topic.publish(land, headers={"land": land})
    client.schedule("yearly", kept, b"new year", cron="@yearly")
    old = client.create_queue("old")
    archived = old.enqueue_many([blizzard.Item(b"", key=str(n)) for n in range(ARCHIVED)])
    while messages := old.dequeue_many(500):
        old.ack_many(messages, results=[each.id for each in messages])
    return SimpleNamespace(
        small=small, big=big, awaited=awaited, dependant=dependant, archived=archived
    )


def circulate(client, stop, moves):
    """Moves messages round the stages until told to stop."""
    queues = [client.queue(name) for name in STAGES]
    while not stop.is_set():
        for source, target in pairwise([*queues, queues[0]]):
            for message in source.dequeue_many(3):
                message.ack(then=[(target, message.body)])
                moves.append(1)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """A cluster with keys, which was backed up while its messages moved."""
    directory = tmp_path_factory.mktemp("original")
    with closing(Rig(directory)) as rig:
        ids, backup = furnish(rig.admin), directory / "backup"
        for name in STAGES:
            rig.admin.create_queue(name)
        for body in TRAVELLERS:
            rig.admin.queue(STAGES[0]).enqueue(body)
        stop, moves = threading.Event(), []
        worker = threading.Thread(target=circulate, args=(rig.admin, stop, moves))
        worker.start()
        try:
            wait_until(lambda: len(moves) > 20)
            before, flags = len(moves), ["--master", rig.address, "--key-file", rig.admin_key]
            taken = run_blizzard(
                "backup", backup, "--busy-rate", "2MB", *flags, input="", encoding="utf-8"
            )
            assert taken.returncode == 0, taken.stderr
            assert len(moves) > before
        finally:
            stop.set()
            worker.join()
        yield SimpleNamespace(rig=rig, ids=ids, backup=backup, output=taken.stderr, flags=flags)


@pytest.fixture(scope="module")
def restored(original, tmp_path_factory):
    directory = tmp_path_factory.mktemp("restored")
    assert "--nodes 2`" in run("restore", original.backup, "--dir", directory)
    with blizzard.LocalCluster(directory, 2) as cluster, blizzard.Client(cluster.address) as client:
        yield client


def test_it_shows_progress_and_what_it_saved(original):
    assert "copying messages: " in original.output
    assert f"backed up {len(TRAVELLERS) + 5} messages of 6 queues" in original.output
    assert "the backup is intact" in run("restore", original.backup, "--check")


def test_messages_that_were_moving_are_restored_exactly_once(restored):
    found = [body for name in STAGES for body in drain(restored.queue(name))]
    assert Counter(found) == Counter(TRAVELLERS)
    assert restored.status()["safe"]


def test_settings_dead_letters_schedules_and_dedup_ids_are_restored(original, restored):
    kept = restored.queue("kept")
    for name in ("tolerate", "max_attempts", "rate", "dead"):
        assert kept.stats()[name] == original.rig.admin.queue("kept").stats()[name]
    [letter] = restored.queue("kept.dead").peek()
    assert (letter.body, letter.error) == (b"doomed", "no good")
    assert restored.schedules() == original.rig.admin.schedules()
    assert restored.track(kept.enqueue(b"twice", dedup_id="d")).state == "delayed"


def test_results_and_dependants_are_restored(original, restored):
    ids, kept = original.ids, restored.queue("kept")
    assert restored.result(ids.small) == b"small result"
    assert restored.result(ids.big) == LARGE_RESULT
    rows = files.read_rows(FileDisk(original.backup), files.STATE)
    assert any(name.startswith("archive/") for name, _ in rows)
    assert all(restored.result(id) == id.encode() for id in ids.archived[::100])
    assert restored.track(ids.dependant).waiting_for == [ids.awaited]
    message = kept.dequeue()
    assert (message.id, message.key, message.headers) == (ids.awaited, "k", {"h": "v"})
    assert (message.priority, message.tenant) == (3, "t")
    message.ack()
    assert kept.dequeue(wait=30).id == ids.dependant


def test_a_topic_goes_on_and_replays_across_the_restore(restored):
    topic = restored.topic("news")
    topic.publish(b"later", headers={"land": "de"})
    assert drain(restored.queue("german")) == [b"de", b"later"]
    topic.subscribe(restored.create_queue("all"), since=0)
    topic.subscribe(restored.create_queue("some"), where={"land": ["de"]}, since=0)
    assert drain(restored.queue("all")) == [b"de", b"fr", b"later"]
    assert drain(restored.queue("some")) == [b"de", b"later"]
    assert topic.stats()["published"] == 3


def test_only_an_administrators_key_may_back_up(original, tmp_path):
    rig = original.rig
    key = rig.new_key(rig.admin.queue("kept"))
    with pytest.raises(blizzard.NotAllowed, match="administrator"):
        run("backup", tmp_path, "--master", rig.address, "--key-file", key)
    assert not any(tmp_path.iterdir())


def test_neither_command_writes_over_anything(original):
    with pytest.raises(blizzard.InvalidArgument, match="not empty"):
        run("backup", original.backup, *original.flags)
    with pytest.raises(blizzard.InvalidArgument, match="not empty"):
        run("restore", original.backup, "--dir", original.backup)
    run("restore", original.backup, "--check")


def test_no_empty_cluster_starts_in_a_backup(original):
    before = set(original.backup.iterdir())
    result = run_blizzard("up", "--dir", original.backup, "--listen", "127.0.0.1:0")
    assert result.returncode == 1 and b"is a backup; make a cluster from it" in result.stderr
    with pytest.raises(CannotStart, match="is a backup"), LocalCluster(original.backup):
        pass
    assert set(original.backup.iterdir()) == before


def flip(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def change(path, **fields):
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))


HARMS = {
    "is partial": lambda backup: (backup / "backup.json").unlink(),
    "'state' is missing": lambda backup: (backup / "state").unlink(),
    "'batches' has 0 bytes": lambda backup: (backup / "batches").write_bytes(b""),
    "'batches' fails its checksum": lambda backup: flip(backup / "batches"),
    "'state' fails its checksum": lambda backup: flip(backup / "state"),
    "backup.json cannot be read": lambda backup: (backup / "backup.json").write_bytes(b"{\xff"),
    "backup.json fails its checksum": lambda backup: change(backup / "backup.json", messages=1),
    "format 2 .* upgrade Blizzard": lambda backup: change(backup / "backup.json", format=2),
    "is not a backup": lambda backup: [path.unlink() for path in backup.iterdir()],
    "is not a directory": shutil.rmtree,
}


@pytest.mark.parametrize("refusal", HARMS)
def test_a_partial_or_damaged_backup_is_refused_by_name(original, tmp_path, refusal):
    backup = shutil.copytree(original.backup, tmp_path / "monday")
    HARMS[refusal](backup)
    with pytest.raises(blizzard.InvalidArgument, match=f"monday .*{refusal}"):
        run("restore", backup, "--dir", tmp_path / "new")
    assert not (tmp_path / "new").exists()


def test_a_restore_that_fails_leaves_nothing(original, tmp_path, monkeypatch):
    monkeypatch.setattr(FileDisk, "free_bytes", lambda _: 0)
    with pytest.raises(blizzard.BlizzardError, match="is full"):
        run("restore", original.backup, "--dir", tmp_path)
    assert not any(tmp_path.iterdir())
