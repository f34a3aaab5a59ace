"""The simulated disk loses what a real one may, and nothing else."""

from random import Random

from tests.harness.simulator.disk import SimDisk


def aftermaths(prepare):
    """Each state in which a power cut can leave the disk."""
    states = set()
    for seed in range(100):
        disk = SimDisk(sector_bytes=1)
        disk.write("file", 0, [b"ab"])
        disk.sync("file")
        disk.sync_names()
        prepare(disk)
        disk.cut_power(Random(seed), luck=0.5)
        states.add(b" ".join(name.encode() + b"=" + disk.read(name, 0, 9) for name in disk.names()))
    return states


def test_any_subset_of_unsynced_sectors_persists():
    found = aftermaths(lambda disk: disk.write("file", 0, [b"XY"]))
    assert found == {b"file=ab", b"file=Xb", b"file=aY", b"file=XY"}


def test_a_file_can_grow_without_its_data():
    found = aftermaths(lambda disk: disk.write("file", 2, [b"c"]))
    assert found == {b"file=ab", b"file=abc", b"file=ab\0"}


def test_unsynced_names_may_be_lost():
    def create(disk):
        disk.write("new", 0, [b"c"])
        disk.sync("new")

    assert aftermaths(create) == {b"file=ab", b"file=ab new=c"}
    assert aftermaths(lambda disk: disk.rename("file", "new")) == {b"file=ab", b"new=ab"}
    assert aftermaths(lambda disk: disk.remove("file")) == {b"file=ab", b""}
