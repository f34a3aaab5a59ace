"""Servers where only `F_FULLFSYNC` reaches the disk."""

import errno
import json
from fnmatch import fnmatch

import pytest

import blizzard
from blizzard.actors.runtime import syncing
from tests.harness.processes import ROOT, large, run_blizzard, run_program

DECODERS_OTHER_FILES = """
    import sys, threading
    from pathlib import Path
    from blizzard.actors.decoder.line_file import append_lines
    from blizzard.actors.decoder.sources.positions import Positions

    append_lines(Path(sys.argv[1], "lines", "rows.jsonl"), [b"{}"])
    Positions(Path(sys.argv[1], "positions"), "reader", threading.Event()).save({"shard": "1"})
"""
MUST_BE_SYNCED = [
    *(f"*/{server}{name}" for server in ("master", "node-1") for name in ("", "/*.log")),
    *("*/master/identity.json.new", "*/master/checkpoint.sqlite", "*/cluster"),
    *("*/keys", "*/keys/allowed.json.new"),
    *("*/mirror.sqlite", "*/lines", "*/lines/rows.jsonl", "*/positions"),
]


def test_every_sync_is_a_full_one(tmp_path, pretend):
    syncs, config = tmp_path / "syncs", ROOT / "examples" / "decoder.json"
    (tmp_path / "lines").mkdir()
    pretend("macos", SYNCS=syncs)
    assert run_blizzard("keys", "init", "--dir", tmp_path / "keys").returncode == 0
    run_program(DECODERS_OTHER_FILES, tmp_path)
    with (
        blizzard.LocalCluster(tmp_path / "cluster", nodes=1) as cluster,
        blizzard.Client(cluster.address) as client,
    ):
        record = {"eventName": "INSERT", "dynamodb": {"SequenceNumber": "1"}}
        record["dynamodb"] |= {"Keys": {"id": {"S": "a"}}, "NewImage": {"id": {"S": "a"}}}
        client.create_queue("changes", tolerate=0).enqueue(json.dumps(record))
        queue = client.create_queue("other", tolerate=0)
        queue.enqueue(large(b"by the long route"))
        mirror = ["--sqlite", tmp_path / "mirror.sqlite", "--master", cluster.address]
        ended = run_blizzard("decoder", "--config", config, "--until-idle", *mirror)
        assert ended.returncode == 0, ended.stderr

    noted = [line.split(" ", 1) for line in syncs.read_text().splitlines()]
    assert [path for kind, path in noted if kind != "full"] == []
    assert [each for each in MUST_BE_SYNCED if not any(fnmatch(p, each) for _, p in noted)] == []


@pytest.mark.parametrize("code", [errno.ENOTSUP, errno.EIO])
def test_only_a_file_system_without_full_syncs_gets_a_plain_one(monkeypatch, code):
    def fail(*_):
        raise OSError(code, "failed")

    plain = []
    monkeypatch.setattr(syncing, "_FULL_SYNC", 51)
    monkeypatch.setattr("fcntl.fcntl", fail)
    monkeypatch.setattr("os.fsync", plain.append)
    if code == errno.EIO:
        with pytest.raises(OSError):
            syncing.sync_contents(7)
    else:
        syncing.sync_contents(7)
    assert plain == ([] if code == errno.EIO else [7])
