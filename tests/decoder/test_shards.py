"""The rules for reading shards, and the loop's thresholds, against a fake of AWS."""

import time
from contextlib import closing
from dataclasses import replace
from threading import Event

import pytest
from structlog.testing import capture_logs

from blizzard.actors.decoder.actor import Decoder
from blizzard.actors.decoder.config.loading import load_config
from blizzard.actors.decoder.errors import BadConfig, SinkFailed, SourceFailed
from blizzard.actors.decoder.sources import aws
from blizzard.actors.decoder.sources.positions import BEGUN, Positions
from blizzard.actors.decoder.sources.rejects import RejectsFile
from blizzard.actors.decoder.sources.shards import Pace, ShardSource
from blizzard.actors.decoder.sources.start import NEWEST, OLDEST, parse_start

from .fake_aws import EMPTY_PAGES, FakeAws, refusal
from .samples import write_config


class Keys:
    """A sink that notes the keys of each flush, and then lets the test act."""

    def __init__(self, after_flush):
        self.pending, self.flushes, self.after_flush = [], [], after_flush

    def add(self, changes):
        self.pending += [change.key["id"] for change in changes]

    def flush(self):
        self.flushes.append("".join(self.pending))
        self.pending = []
        self.after_flush(self.flushes)


@pytest.fixture(params=["dynamodb", "kinesis"])
def fake(request, monkeypatch):
    monkeypatch.setattr(aws, "_DESCRIBE_PAUSE_SECONDS", 0)
    return FakeAws(request.param == "kinesis")


@pytest.fixture
def run(fake, tmp_path):
    """Runs a new decoder until it is idle, and returns its flushes."""
    config = load_config(write_config(tmp_path / "config.json", {"streamType": "kinesis"}))

    def run(start=OLDEST, after_flush=lambda flushes: None, **thresholds):
        if fake.is_kinesis:
            stream = aws.KinesisStream(fake, "changes", {})
        else:
            stream = aws.DynamoDbStream(fake, fake, "t", {})
        stream.pace = Pace(0, 0, 0, empty_pages_when_idle=EMPTY_PAGES + 1)
        stop, sink = Event(), Keys(after_flush)
        positions = Positions(tmp_path / "positions", "reader", stop)
        rejects = RejectsFile(tmp_path / "rejects")
        with closing(ShardSource(stream, start, positions, rejects, stop)) as source:
            Decoder(replace(config, **thresholds), source, sink).run(stop, until_idle=True)
        return sink.flushes

    return run


def test_parents_end_before_their_children_begin(fake, run):
    # The listing has children first, and the root's parent is no longer listed.
    fake.open("4-root", "gone")
    fake.open("3-left", "4-root")
    fake.open("2-right", "4-root")
    fake.open("1-merged", "2-right", "3-left")
    for shard, keys in {
        "4-root": "abc",
        "3-left": "defghij",
        "2-right": "K",
        "1-merged": "yz",
    }.items():
        fake.put(shard, *keys)
    keys = "".join(run())
    assert keys.replace("K", "") == "abcdefghijyz"
    assert keys.index("c") < keys.index("K") < keys.index("y")
    assert run() == []


def test_a_start_at_the_end_misses_nothing_that_comes_later(fake, run):
    fake.open("closed")
    fake.open("parent", "closed")
    fake.put("closed", "x", age=100)
    fake.put("parent", "y", age=100)
    assert run(NEWEST) == []
    fake.put("parent", "a")

    def split(flushes):
        if len(flushes) == 1:
            fake.open("child", "parent")
            fake.put("child", "b", age=100)

    assert run(NEWEST, split) == ["a", "b"]


def test_a_start_at_a_time_skips_what_is_older(fake, run):
    fake.open("shard")
    fake.put("shard", *"xyz", age=7200)
    fake.put("shard", *"ab", age=60)
    assert "".join(run(parse_start("1h"))) == "ab"


@pytest.mark.parametrize(
    "failure",
    [
        refusal("ExpiredIteratorException"),
        refusal("ProvisionedThroughputExceededException"),
        refusal("ResourceNotFoundException"),
        refusal("InternalFailure", 500),
    ],
)
def test_a_passing_failure_neither_repeats_nor_skips(fake, run, failure):
    fake.open("shard")
    fake.put("shard", *"abcde")
    fake.failures = [None] * (EMPTY_PAGES + 1) + [failure]
    assert "".join(run()) == "abcde"
    assert fake.failures == []


def test_a_refusal_stops_the_decoder(fake, run):
    fake.open("shard")
    fake.failures = [refusal("AccessDeniedException")]
    with pytest.raises(SourceFailed, match="AccessDeniedException"):
        run()


def test_aged_out_records_and_shards_are_reported(fake, run):
    fake.open("one")
    fake.open("two")
    fake.put("one", "a")
    fake.put("two", "b")
    run()
    fake.put("one", *"xyc")
    fake.shards["one"].trimmed = 3
    del fake.shards["two"]
    with capture_logs() as logs:
        assert run() == ["c"]
    assert {log["shard"] for log in logs if log["log_level"] == "error"} == {"one", "two"}


def test_a_position_is_saved_only_after_its_rows(fake, run):
    fake.open("parent")
    fake.open("child", "parent")
    fake.put("parent", *"abcd")
    fake.put("child", "e")

    def fail_second(flushes):
        if len(flushes) == 2:
            raise SinkFailed("full")

    with pytest.raises(SinkFailed):
        run(after_flush=fail_second)
    assert run() == ["cd", "e"]


@pytest.mark.parametrize("threshold", [{"flush_rows": 1}, {"flush_seconds": 0}])
def test_each_threshold_forces_a_flush(fake, run, threshold):
    fake.open("shard")
    fake.put("shard", *"abcd")
    assert run(**threshold) == list("abcd")


only_dynamodb = pytest.mark.parametrize("fake", ["dynamodb"], indirect=True)


def errors_in(logs):
    return [log["event"] for log in logs if log["log_level"] == "error"]


def begin_another_stream(fake, keys, shard="shard"):
    fake.replace_stream()
    fake.open(shard)
    fake.put(shard, *keys)


@only_dynamodb
@pytest.mark.parametrize("denied", [set(), {"list_streams"}])
def test_a_running_decoder_follows_a_table_to_its_new_stream(fake, run, denied):
    fake.denied = denied
    fake.open("shard")
    fake.put("shard", *"ab")

    def replace_once(flushes):
        if len(flushes) == 1:
            fake.put("shard", "c")
            begin_another_stream(fake, "def")

    with capture_logs() as logs:
        assert "".join(run(after_flush=replace_once)) == "abcdef"
    assert not errors_in(logs)
    assert sum("was replaced" in log["event"] for log in logs) == 1
    assert run() == []


@only_dynamodb
@pytest.mark.parametrize("saved_by_release", [False, True])
def test_streams_replaced_during_a_stop_are_each_read_in_turn(
    fake, run, tmp_path, saved_by_release
):
    fake.open("first")
    fake.put("first", *"ab")
    if saved_by_release:
        save_as_release(tmp_path, {"first": "after 2"})
    else:
        run()
    fake.put("first", "c")
    begin_another_stream(fake, "de", "second")
    begin_another_stream(fake, "", "third")
    begin_another_stream(fake, "f", "fourth")
    with capture_logs() as logs:
        assert "".join(run(NEWEST)) == "cdef"
    assert not errors_in(logs)


def save_as_release(tmp_path, shards):
    with closing(Positions(tmp_path / "positions", "reader", Event())) as positions:
        positions.save({BEGUN: "", **shards})


@pytest.mark.parametrize("saved_by_release", [False, True])
def test_a_position_is_not_used_on_another_stream(fake, run, tmp_path, saved_by_release):
    fake.open("shard")
    fake.put("shard", *"abc")
    if saved_by_release:
        save_as_release(tmp_path, {"shard": "after 2"})
    assert "".join(run()) == ("c" if saved_by_release else "abc")
    begin_another_stream(fake, "vwxyz")
    del fake.streams[min(fake.streams)]
    with capture_logs() as logs:
        assert "".join(run()) == "vwxyz"
    [error] = errors_in(logs)
    assert "the stream went before its end" in error and "--verify --mend" in error


def test_reading_needs_no_right_to_look_for_other_streams(fake, run, tmp_path):
    fake.denied = {"list_streams", "describe_stream_summary"}
    fake.open("shard")
    fake.put("shard", *"abc")
    save_as_release(tmp_path, {"shard": "after 1"})
    assert "".join(run()) == "bc"
    assert run() == []


def test_catching_up_does_not_list_the_shards_again_for_each(fake, run):
    keys = [f"{number:03}" for number in range(60)]
    for parent, shard in zip(["gone", *keys], keys, strict=False):
        fake.open(shard, parent)
        fake.put(shard, shard)
    assert run() == keys
    assert fake.calls["listings"] < 6


@only_dynamodb
@pytest.mark.parametrize("failure", [None, "ExpiredIteratorException", "ValidationException"])
def test_each_run_gets_further_through_empty_pages(fake, run, failure):
    fake.empty_pages = 250
    fake.open("shard")
    fake.put("shard", "a")
    runs = [run()]
    for _ in range(2):
        fake.failures = [failure and refusal(failure)]
        runs.append(run())
    assert runs == [[], [], ["a"]]
    assert run() == []


@pytest.mark.parametrize(
    ("properties", "start", "warns"),
    [
        ({}, NEWEST, True),
        ({"shardIteratorType": "LATEST"}, NEWEST, True),
        ({"shardIteratorType": "AFTER_SEQUENCE_NUMBER"}, OLDEST, False),
        ({"consumer.prop.auto.offset.reset": "largest"}, NEWEST, False),
    ],
)
def test_a_kinesis_start_that_differs_from_pinots_is_pointed_out(properties, start, warns):
    with capture_logs() as logs:
        aws.KinesisStream(None, "changes", properties)
    assert aws.start_of(properties) == start
    assert any("Pinot would read" in log["event"] for log in logs) == warns


def test_offset_reset_takes_words_periods_and_times():
    assert (parse_start("SMALLEST"), parse_start("Largest")) == (OLDEST, NEWEST)
    assert parse_start("2023-11-14T22:13:20.000Z") == 1_700_000_000
    assert time.time() - 95_400 <= parse_start("1d2h30m") <= time.time() - 95_400
    for text in ("soon", "", "2023-11-14"):
        with pytest.raises(BadConfig, match="smallest, largest"):
            parse_start(text)
