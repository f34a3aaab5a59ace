"""The log keeps what was synced, erases what was not, and tells one from the other."""

import itertools
from contextlib import suppress
from random import Random

import pytest

from blizzard.actors.runtime.storage.disk import FileDisk
from blizzard.actors.runtime.storage.log import Damage, Log, Position, segment_name
from tests.harness.simulator.disk import Crash, SimDisk

FIRST = segment_name(0)
SYNCED = [b"first record", b"second record", b"third record"]
UNSYNCED = [b"fourth record", b"fifth record", b"sixth record"]
BEGINNING = Position(0, 0)


def reopen(disk, start=BEGINNING, segment_bytes=4096, directory_id="directory"):
    """The log, the contents that it replayed, and the damage that it reported."""
    log = Log(disk, directory_id, segment_bytes)
    found = list(log.replay(start))
    damage = [item for item in found if isinstance(item, Damage)]
    return log, [item[1] for item in found if not isinstance(item, Damage)], damage


def append_synced(log, contents):
    locations = []
    for content in contents:
        locations.append(log.append(content))
        log.sync()
    return locations


def disk_with(data):
    disk = SimDisk()
    disk.write(FIRST, 0, [bytes(data)])
    return disk


def flip(disk, name, offset):
    disk.write(name, offset, [bytes([disk.read(name, offset, 1)[0] ^ 0x10])])


@pytest.fixture
def image():
    """The bytes of a segment that ends in an unsynced group, and where each record ends."""
    disk = SimDisk()
    log, _, _ = reopen(disk)
    locations = append_synced(log, SYNCED) + [log.append(content) for content in UNSYNCED]
    return disk.read(FIRST, 0, 4096), [place.offset + place.length for place in locations]


def assert_recovers(disk, expected):
    log, contents, damage = reopen(disk)
    assert (contents, damage) == (expected, [])
    # As long as the record that it replaces, so that a tail left in place would line up again.
    append_synced(log, [b"FOURTH RECORD"])
    assert reopen(disk)[1:] == ([*expected, b"FOURTH RECORD"], [])


def test_round_trip_on_real_files(tmp_path):
    log, _, _ = reopen(FileDisk(tmp_path), segment_bytes=100)
    contents = [bytes([number]) * number for number in range(1, 30)]
    locations = append_synced(log, contents)
    assert log.end.segment > 3
    assert [log.read(location) for location in locations] == contents
    assert reopen(FileDisk(tmp_path))[1:] == (contents, [])
    assert reopen(FileDisk(tmp_path), Position(*locations[20][:2]))[1:] == (contents[20:], [])


@pytest.mark.parametrize("zeros", [0, 1, 512])
def test_unsynced_tail_cut_at_every_byte(image, zeros):
    data, ends = image
    for cut in range(ends[2], len(data) + 1):
        whole = sum(end <= cut for end in ends)
        assert_recovers(disk_with(data[:cut] + bytes(zeros)), (SYNCED + UNSYNCED)[:whole])


def test_unsynced_pages_arrive_in_any_order(image):
    data, ends = image
    starts = range(ends[2], len(data), 13)
    for kept in itertools.product([False, True], repeat=len(starts)):
        torn = bytearray(data)
        for start, keep in zip(starts, kept, strict=True):
            if not keep:
                torn[start : start + 13] = bytes(len(data[start : start + 13]))
        whole = sum(torn[:end] == data[:end] for end in ends)
        assert_recovers(disk_with(torn), (SYNCED + UNSYNCED)[:whole])


def test_damage_before_the_tail_is_reported_and_not_trimmed(image):
    data, ends = image
    for offset in range(ends[2]):
        disk = disk_with(data)
        flip(disk, FIRST, offset)
        hit = sum(end <= offset for end in ends)
        survivors = SYNCED[:hit] + SYNCED[hit + 1 :] + UNSYNCED
        for _ in range(2):
            assert reopen(disk)[1:] == (survivors, [Damage(FIRST, [0, *ends][hit])])
        assert disk.size(FIRST) == len(data)


def test_damage_next_to_a_torn_tail_is_reported_before_anything_is_erased(image):
    data, ends = image
    disk = disk_with(data)
    flip(disk, FIRST, ends[2] - 1)
    flip(disk, FIRST, ends[3] - 1)
    assert Damage(FIRST, ends[1]) in Log(disk, "directory", 4096).replay(BEGINNING)
    assert disk.size(FIRST) == len(data)
    assert reopen(disk)[1:] == (SYNCED[:2], [Damage(FIRST, ends[1])])


def test_witness_makes_damage_to_the_last_group_show():
    disk = SimDisk()
    log, _, _ = reopen(disk)
    last = append_synced(log, SYNCED)[-1]
    log.witness()
    flip(disk, FIRST, last.offset + last.length - 1)
    assert log.read(last) is None
    assert reopen(disk)[1:] == (SYNCED[:2], [Damage(FIRST, last.offset)])


@pytest.mark.parametrize("harm", ["flipped", "removed"])
def test_harm_to_a_sealed_segment_is_reported(harm):
    disk = SimDisk()
    append_synced(reopen(disk, segment_bytes=1)[0], SYNCED)
    if harm == "flipped":
        flip(disk, segment_name(1), 25)
    else:
        disk.remove(segment_name(1))
    assert reopen(disk)[1:] == ([SYNCED[0], SYNCED[2]], [Damage(segment_name(1), 0)])


def test_sealed_segment_cut_at_every_byte_is_reported():
    for cut in itertools.count():
        disk = SimDisk()
        log, _, _ = reopen(disk)
        append_synced(log, SYNCED)
        log.roll()
        append_synced(log, UNSYNCED)
        if cut == disk.size(FIRST):
            break
        disk.truncate(FIRST, cut)
        _, contents, damage = reopen(disk)
        assert [item.file for item in damage] == [FIRST], cut
        assert contents[-3:] == UNSYNCED


def test_log_that_ends_before_its_checkpoint_is_damaged(image):
    data, ends = image
    log, contents, damage = reopen(disk_with(data[: ends[0]]), Position(0, ends[2]))
    assert (contents, damage) == ([], [Damage(FIRST, ends[0])])
    assert log.end > Position(0, ends[2])


def test_what_a_killed_process_left_readable_is_made_durable():
    disk = SimDisk()
    log, _, _ = reopen(disk)
    log.append(b"never synced")
    assert reopen(disk)[1] == [b"never synced"]
    disk.cut_power(Random(0), luck=0)
    assert reopen(disk)[1] == [b"never synced"]


def test_reused_file_never_replays_its_old_records():
    disk = SimDisk()
    log, _, _ = reopen(disk, segment_bytes=300)
    append_synced(log, [b"old record"] * 11)
    log.drop(0)
    log.roll()
    start = log.end
    append_synced(log, [b"new record"])
    assert b"old record" in disk.read(segment_name(start.segment), 0, 300)
    assert reopen(disk, start)[1:] == ([b"new record"], [])


def test_another_directorys_records_are_not_replayed(image):
    assert reopen(disk_with(image[0]), directory_id="another")[1] == []


def test_small_syncs_seldom_grow_the_file_and_large_ones_write_no_zeros():
    disk = SimDisk()
    log, _, _ = reopen(disk, segment_bytes=2**20)
    sizes = set()
    for _ in range(100):
        append_synced(log, [b"small"])
        sizes.add(disk.size(segment_name(0)))
    assert len(sizes) == 1
    (last,) = append_synced(log, [bytes(2**16)])
    assert disk.size(segment_name(0)) == last.offset + last.length
    append_synced(log, [b"small"])
    assert reopen(disk)[1:] == ([*[b"small"] * 100, bytes(2**16), b"small"], [])


def test_crashes_at_any_step_keep_what_was_synced():
    for seed in range(150):
        random, disk = Random(seed), SimDisk(sector_bytes=16)
        start, written, synced = BEGINNING, [], 0
        for _ in range(12):
            disk.fuse.light(random.randint(1, 60))
            with suppress(Crash):
                log, contents, damage = reopen(disk, start, segment_bytes=200)
                assert not damage, seed
                assert len(contents) >= synced and contents == written[: len(contents)], seed
                written, synced = contents, len(contents)
                while True:
                    written.append(random.randbytes(random.randint(1, 40)))
                    log.append(written[-1])
                    if random.random() < 0.5:
                        log.sync()
                        synced = len(written)
                        if random.random() < 0.3:
                            log.witness()
                        elif random.random() < 0.2:
                            start, written, synced = log.end, [], 0
                            for number in [old for old in log.sizes if old < start.segment]:
                                log.drop(number)
            if random.random() < 0.6:
                disk.cut_power(random, luck=random.random())
