"""What the sinks rest on: appended lines, a queue written without `then`, and the extras."""

import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

from blizzard.actors.decoder.errors import MissingLibrary
from blizzard.actors.decoder.extras import require_extra
from blizzard.actors.decoder.line_file import append_lines
from blizzard.actors.decoder.sinks.queue import QueueSink

from .running import consume


@pytest.mark.parametrize(
    ("before", "kept"),
    [
        (b"{}\n", b"{}\n"),
        (b'{}\n{"half": "\xc3', b"{}\n"),
        (b'{"whole": 1}', b'{"whole": 1}\n'),
        (b"a note", b"a note\n"),
    ],
)
def test_only_half_a_row_is_dropped_before_appending(tmp_path, before, kept):
    path = tmp_path / "rows.jsonl"
    path.write_bytes(before)
    append_lines(path, [b"1", b"2"])
    assert path.read_bytes() == kept + b"1\n2\n"


def test_a_topic_gets_its_rows_at_the_flush(queue, shared_client):
    topic = shared_client.create_topic(queue.name)
    topic.subscribe(queue)
    sink = QueueSink(topic, lambda change: (change, b"key"), Event())
    sink.add([b"1", b"2"])
    sink.flush()
    assert [(row.body, row.key) for row in queue.peek()] == [(b"1", "key"), (b"2", "key")]


def test_a_queue_gets_its_rows_at_the_flush(queue):
    sink = QueueSink(queue, lambda change: (change, b"key"), Event())
    sink.add([b"1", b"2"])
    assert queue.peek() == []
    sink.flush()
    sink.flush()
    assert [(row.body, row.key) for row in queue.peek()] == [(b"1", "key"), (b"2", "key")]


def test_a_flush_may_be_larger_than_its_queue(queue):
    queue.configure(max_bytes=1_000)
    rows, stop = [b"%100d" % number for number in range(20)], Event()
    sink = QueueSink(queue, lambda change: (change, b""), stop)
    sink.add(rows)
    with ThreadPoolExecutor(1) as thread:
        flush = thread.submit(sink.flush)
        try:
            assert consume(queue, len(rows)) == rows
        finally:
            stop.set()
        flush.result()


def test_a_missing_library_is_named_with_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "confluent_kafka", None)
    with pytest.raises(MissingLibrary, match=r'pip install confluent-kafka.*"\.\[kafka\]"'):
        require_extra("kafka", "--to-topic")
