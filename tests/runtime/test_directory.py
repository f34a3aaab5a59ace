"""A directory has one user, one identity and one format."""

import itertools
from contextlib import suppress
from random import Random

import pytest

from blizzard.actors.runtime.storage.directory import IDENTITY_FILE, locked, open_identity
from blizzard.actors.runtime.storage.disk import FileDisk
from blizzard.wire.errors import CannotStart
from tests.harness.simulator.disk import Crash, SimDisk


def identity_of(disk, role="node", seed=0):
    return open_identity(disk, "there", role, Random(seed))


def test_lock_admits_one_user_at_a_time(tmp_path):
    path = tmp_path / "made" / "on demand"
    with locked(path), pytest.raises(CannotStart, match="locked by another"), locked(path):
        pass
    with locked(path):
        assert path.is_dir()


def test_file_is_not_a_directory(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(CannotStart, match="as a directory"), locked(tmp_path / "file"):
        pass


def test_identity_lasts(tmp_path):
    made = identity_of(FileDisk(tmp_path), "master")
    found = identity_of(FileDisk(tmp_path), "master", seed=1)
    assert made.cluster and (found.id, found.cluster) == (made.id, made.cluster)


def test_foreign_directory_is_refused_and_left_alone(tmp_path):
    (tmp_path / "thesis.tex").touch()
    with pytest.raises(CannotStart, match=r"not a Blizzard directory.*thesis\.tex"):
        identity_of(FileDisk(tmp_path))
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.tex"]


def test_other_role_is_refused():
    disk = SimDisk()
    identity_of(disk, "master")
    with pytest.raises(CannotStart, match="belongs to a master, not a node"):
        identity_of(disk, "node")


def test_newer_format_is_refused():
    disk = SimDisk()
    disk.write(IDENTITY_FILE, 0, [b'{"format": 99}'])
    with pytest.raises(CannotStart, match="format version 99"):
        identity_of(disk)


def test_every_flipped_bit_is_refused():
    disk = SimDisk()
    identity_of(disk, "master")
    sound = disk.read(IDENTITY_FILE, 0, 4096)
    for offset, bit in itertools.product(range(len(sound)), range(8)):
        flipped = bytearray(sound)
        flipped[offset] ^= 1 << bit
        disk.write(IDENTITY_FILE, 0, [flipped])
        with pytest.raises(CannotStart):
            identity_of(disk, "master")


@pytest.mark.parametrize("luck", [0, 0.5, 1])
def test_power_cut_at_any_step_of_the_first_start(luck):
    for steps in itertools.count(1):
        disk = SimDisk(sector_bytes=8)
        disk.fuse.light(steps)
        try:
            made = identity_of(disk)
            break
        except Crash:
            disk.cut_power(Random(steps), luck)
            assert identity_of(disk).role == "node"
    disk.fuse.put_out()
    disk.cut_power(Random(0), luck)
    assert identity_of(disk, seed=1).id == made.id


def test_an_identity_whose_writer_was_killed_is_durable_before_anything_else_is_written():
    for steps, seed in itertools.product(range(8), range(20)):
        disk = SimDisk()
        disk.fuse.light(steps)
        with suppress(Crash):
            identity_of(disk)
        disk.fuse.put_out()
        identity = identity_of(disk)
        disk.allocate("reserve", 1)
        disk.cut_power(Random(seed), luck=0.5)
        assert identity_of(disk, seed=1).id == identity.id
