"""`--format jsonl`: whole messages out of one queue and into another."""

import json
import os
import select
import signal
import subprocess
import sys

import pytest

from blizzard import Item
from blizzard.wire.limits import MESSAGE_BYTES_MAX
from tests.harness.processes import BLIZZARD, ENVIRONMENT, PATIENCE_SECONDS, drain, wait_until

JSONL = "--format", "jsonl"
AWKWARD = [
    Item(b"two\r\nlines\n", key="k\n1", priority=-7, tenant="é"),
    Item(bytes(range(256)), headers={"text": "a\u2028b", "bytes": b"reads as text", "none": ""}),
    Item(b""),
    Item('\ufeff{"base64": "AP8="}', key="k\n1"),
]


@pytest.fixture
def target(shared_client, queue_name):
    return shared_client.create_queue(f"{queue_name}-target")


@pytest.fixture
def start(shared_cluster, tmp_path):
    def start(*arguments, **pipes):
        command = [*BLIZZARD, *arguments, *JSONL, "--master", shared_cluster.address]
        return subprocess.Popen(command, env=ENVIRONMENT, cwd=tmp_path, **pipes)

    return start


@pytest.fixture
def piped(attempt, tmp_path, monkeypatch):
    """Runs `enqueue` on a pipe that holds these lines, in `tmp_path`."""
    monkeypatch.chdir(tmp_path)

    def piped(name, lines):
        reader, writer = os.pipe()
        os.write(writer, lines)
        os.close(writer)
        with open(reader, "rb") as pipe:
            return attempt("enqueue", name, *JSONL, input=pipe)

    return piped


def contents(queue):
    return [(m.body, m.key, m.headers, m.priority, m.tenant) for m in queue.peek(100)]


def lines_of(*bodies):
    return b"".join(b'{"body": "%s"}\n' % body for body in bodies)


def test_a_pipe_moves_whole_messages(start, queue, target):
    queue.enqueue_many(AWKWARD)
    before = contents(queue)
    with start("dequeue", queue.name, "--count", "9", stdout=subprocess.PIPE) as taking:
        adding = start("enqueue", target.name, stdin=taking.stdout)
        taking.stdout.close()
        assert (adding.wait(PATIENCE_SECONDS), taking.wait(PATIENCE_SECONDS)) == (0, 0)
    assert sorted(contents(target), key=lambda each: each[0]) == sorted(before, key=lambda e: e[0])
    assert [each for each in contents(target) if each[1]] == [each for each in before if each[1]]
    assert contents(queue) == []


def test_a_move_keeps_the_order_across_keys_and_leaves_a_key_that_is_held(blizzard, queue):
    keys = ["held", "a", "a", "b", "held", "a", "b", "b"]
    queue.enqueue_many(Item(str(number), key=key) for number, key in enumerate(keys))
    with queue.dequeue():
        lines = blizzard("dequeue", queue.name, "--count", "9", *JSONL).splitlines()
    assert [json.loads(line)["body"] for line in lines] == list("123567")
    assert drain(queue) == [b"4"]


def test_peek_copies_to_a_topic(blizzard, shared_client, queue, target):
    queue.enqueue_many(AWKWARD)
    shared_client.create_topic(queue.name).subscribe(target)
    lines = blizzard("queue", "peek", queue.name, *JSONL).encode()
    assert blizzard("publish", queue.name, *JSONL, input=lines) == "published 4 messages\n"
    assert contents(target) == contents(queue)


def test_the_largest_body_fits_on_a_line(blizzard, queue, target):
    queue.enqueue(body := b"\1" * MESSAGE_BYTES_MAX)
    blizzard("enqueue", target.name, *JSONL, input=blizzard("dequeue", queue.name, *JSONL).encode())
    assert drain(target) == [body]


def test_peek_goes_on_through_pages_and_after_an_id(blizzard, queue):
    ids = queue.enqueue_many([b"x"] * 10_003)
    lines = blizzard("queue", "peek", queue.name, *JSONL, "--count", 10_001, "--after", ids[0])
    assert [json.loads(line)["id"] for line in lines.splitlines()] == ids[1:-1]
    table = blizzard("queue", "peek", queue.name, "--after", ids[-2])
    assert [row.split()[0] for row in table.splitlines()] == ["ID", ids[-1]]


def test_options_go_before_a_line_s_own(blizzard, queue):
    line = b'\xef\xbb\xbf{"body":"a","priority":5,"key":"k","headers":{"x":"1","y":"1"}}\r\n \r\n'
    blizzard("enqueue", queue.name, *JSONL, "--priority", 0, "--header", "y=2", input=line)
    assert contents(queue) == [(b"a", "k", {"x": "1", "y": "2"}, 0, None)]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"body": "cut', "truncated"),
        (b'{"body": "a", "header": {}}', "unknown field `header`"),
        (b'{"order": 17}', "--format lines"),
        (b'{"body": {"base64": "!"}}', "base64 encoded"),
        (b'{"body": "caf\xe9"}', "not UTF-8"),
        (b'{"body": "a", "priority": 101}', "from -100 to 100"),
        (b'{"body": "a", "after": ["soon"]}', "not a message id"),
        (b'{"v": 2, "parts": []}', "version 2"),
        (b'{"v": 2, "body": "a"}', "version 2"),
    ],
)
def test_a_bad_line_is_named_and_saved_with_the_rest(piped, queue, tmp_path, line, cause):
    rest = line + b"\n" + lines_of(b"c")
    result = piped(queue.name, lines_of(b"a") + b"\n" + lines_of(b"b") + rest)
    assert "line 4: " in result.code and cause in result.code and "2 messages" in result.code
    [saved] = tmp_path.iterdir()
    assert (str(saved) in result.errors, saved.read_bytes()) == (True, rest)
    assert drain(queue) == [b"a", b"b"]


def test_files_from_windows_can_be_joined_and_given_as_a_dash(blizzard, queue):
    first, second = (b'\xef\xbb\xbf{"body": "%s"}' % body for body in (b"a", b"b"))
    blizzard("enqueue", queue.name, *JSONL, "-", input=first + b"\r\n\r\n" + second)
    assert drain(queue) == [b"a", b"b"]


@pytest.mark.parametrize("more", [(), (__file__, "--after", "-")], ids=["messages", "ids"])
def test_a_closed_input_is_named(start, queue, more):
    closing = {"preexec_fn": lambda: os.close(0), "stderr": subprocess.PIPE}
    with start("enqueue", queue.name, *more, **closing) as adding:
        assert adding.stderr.read().startswith(b"blizzard: standard input is closed; ")


@pytest.mark.skipif(sys.platform != "linux", reason="it writes to /dev/full")
def test_a_full_disk_leaves_the_messages_and_says_so(start, queue):
    queue.enqueue(b"a")
    with (
        open("/dev/full", "wb") as full,
        start("dequeue", queue.name, stdout=full, stderr=subprocess.PIPE) as taking,
    ):
        assert f"stay in {queue.name}; ".encode() in taking.stderr.read()
    assert (taking.returncode, queue.dequeue().attempts) == (1, 1)


def test_what_a_queue_refuses_is_saved_and_can_be_sent_later(piped, blizzard, queue, tmp_path):
    first, last = lines_of(b"a"), lines_of(b"c")
    result = piped(queue.name, first + b'{"body": "b", "after": ["999999999-0"]}\n' + last)
    assert "999999999-0" in result.code
    [saved] = tmp_path.iterdir()
    saved.write_bytes(saved.read_bytes().replace(b'"999999999-0"', b""))
    blizzard("enqueue", queue.name, *JSONL, saved)
    assert drain(queue) == [b"a", b"b", b"c"]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells a writer what is unread")
def test_what_the_reader_never_read_stays_in_the_queue(start, attempt, queue):
    queue.enqueue_many([b"a", b"b"])
    with start("dequeue", queue.name, "--count", "2", stdout=subprocess.PIPE) as taking:
        assert select.select([taking.stdout], [], [], PATIENCE_SECONDS)[0]
        assert "typo" in attempt("enqueue", "typo", *JSONL, input=taking.stdout).code
    assert taking.returncode == 1
    assert [(each.body, each.attempts) for each in queue.dequeue_many(9)] == [(b"a", 1), (b"b", 1)]


def test_ctrl_c_lets_enqueue_finish_what_is_in_the_pipe(start, queue):
    with start("enqueue", queue.name, stdin=subprocess.PIPE, bufsize=0) as adding:
        adding.stdin.write(lines_of(b"a"))
        wait_until(queue.peek)
        adding.send_signal(signal.SIGINT)
        adding.stdin.write(lines_of(b"b"))
    assert (adding.returncode, drain(queue)) == (130, [b"a", b"b"])


def test_only_the_dead_letters_named_are_redriven(attempt, blizzard, queue):
    ids = queue.enqueue_many([b"a", b"b", b"c", b"d"])
    for message in queue.dequeue_many(4):
        message.reject("no")
    assert blizzard("queue", "redrive", queue.name, "-") == "redrove 0 messages\n"
    blizzard("queue", "redrive", queue.name, "-", input=f"{ids[1]}\r\n".encode())
    result = attempt("queue", "redrive", queue.name, ids[1], ids[3])
    assert (result.output, "1 message stayed" in result.code) == ("redrove 1 message\n", True)
    assert drain(queue) == [b"b", b"d"]
