"""`enqueue --ids` and `--after`, and `result`."""

import io
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from blizzard.cli.messages import endings
from blizzard.wire.limits import IDS_MAX
from tests.harness.processes import PATIENCE_SECONDS, drain


def test_results_come_in_the_order_asked_however_they_end(blizzard, queue, monkeypatch):
    monkeypatch.setattr(endings, "_EARLY_BYTES_MAX", 1)
    ids = blizzard("enqueue", queue.name, "--ids", input=b"a\nb\nc\n").split()
    first, *others = queue.dequeue_many(3)
    queue.ack_many(others, results=[b"\xff", None])
    with ThreadPoolExecutor() as pool:
        pool.submit(first.ack, result="A")
        assert blizzard("result", *ids, ids[0], "--wait", PATIENCE_SECONDS) == "A\n\udcff\n\nA\n"
    assert blizzard("result", ids[1], "--format", "raw") == "\udcff"


def test_more_ids_than_one_wait_takes(blizzard, queue):
    ids = queue.enqueue_many([b"%d" % number for number in range(IDS_MAX + 2)])
    while messages := queue.dequeue_many(IDS_MAX):
        queue.ack_many(messages, results=[each.body for each in messages])
    printed = blizzard("result", "-", input="\n".join(ids).encode())
    assert printed.split() == list(map(str, range(IDS_MAX + 2)))


def test_each_way_to_have_no_result(attempt, shared_client, queue):
    ids = [*queue.enqueue_many([b"done", b"dead", b"cancelled", b"waits"]), "999999999-0"]
    queue.dequeue().ack(result=b"\xff")
    queue.dequeue().reject("no\nway")
    shared_client.cancel(ids[2])
    result = attempt("result", *ids, "--format", "jsonl", "--wait", "50ms")
    rows = [json.loads(line) for line in result.output.splitlines()]
    assert [row["id"] for row in rows] == ids
    assert [row["state"] for row in rows] == ["done", "dead", "cancelled", "unfinished", "unknown"]
    assert (rows[0]["result"], rows[1]["error"]) == ({"base64": "/w=="}, "no\nway")
    assert "4 of 5" in result.code and result.code.endswith(r"no\nway")
    assert attempt("result", ids[1], ids[0]).output == "\n\udcff\n"
    assert "--wait" in attempt("result", ids[3]).code
    assert "'soon' is not a message id" in attempt("result", ids[0], "soon").code


@pytest.mark.parametrize("is_terminal", [True, False])
def test_a_bar_is_drawn_only_on_a_terminal(attempt, queue, monkeypatch, is_terminal):
    ids = queue.enqueue_many([b"a", b"b"])
    queue.dequeue().ack(result="A")
    errors = io.StringIO()
    errors.isatty = lambda: is_terminal
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr("sys.stderr", errors)
    assert attempt("result", *ids, "--wait", "50ms").output == "A\n\n"
    assert "1/2" in errors.getvalue() if is_terminal else errors.getvalue() == ""


def test_a_message_waits_for_others_and_track_shows_how_far_they_are(blizzard, queue):
    parts = blizzard("enqueue", queue.name, "--ids", input=b"part\n" * 12)
    total = blizzard("enqueue", queue.name, "--ids", "--after", parts, input=b"total").strip()
    assert f"{', '.join(parts.split()[:10])} and 2 more\n" in blizzard("track", total)
    held = queue.dequeue_many(20)
    held[0].report("page 3 of 7")
    assert "page 3 of 7\n" in blizzard("track", held[0].id)
    queue.ack_many(held)
    assert [each.body for each in held] == [b"part"] * 12
    assert queue.dequeue(wait=PATIENCE_SECONDS).id == total


@pytest.mark.parametrize(("after", "cause"), [("", "has no id"), ("-", "cannot hold both")])
def test_an_after_with_no_ids_adds_nothing(attempt, queue, after, cause):
    assert cause in attempt("enqueue", queue.name, "--after", after, input=b"total").errors
    assert drain(queue) == []
