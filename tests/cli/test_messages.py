"""`enqueue`, `dequeue` and `status`, as a user runs them."""

import json
import os
import subprocess

import pytest

from tests.harness.forking import run_forked
from tests.harness.processes import BLIZZARD, ENVIRONMENT, PATIENCE_SECONDS, drain, run_blizzard


@pytest.fixture
def blizzard(shared_cluster):
    """Runs a command that must succeed, and returns its output."""

    def run(*arguments, **options):
        result = run_forked(*arguments, "--master", shared_cluster.address, **options)
        assert (result.returncode, result.stderr) == (0, b"")
        return result.stdout

    return run


def test_lines_go_in_and_come_out(blizzard, queue_name):
    blizzard("queue", "create", queue_name, "--tolerate", "2")
    lines = b"one\n\nnot \xff text\nlast"
    assert blizzard("enqueue", queue_name, input=lines) == b"enqueued 4 messages\n"
    rows = [line.split() for line in blizzard("queue", "list").decode().splitlines()]
    assert [row[1:3] for row in rows if row[0] == queue_name] == [["2", "4"]]
    assert blizzard("dequeue", queue_name) == b"one\n"
    rest = blizzard("dequeue", queue_name, "--count", "10", "--wait", "50ms")
    assert rest == b"\nnot \xff text\nlast\n"


def test_files_with_a_bom_and_crlf_read_like_clean_ones(blizzard, queue, queue_name, tmp_path):
    contents = {"clean": b"a\nb\n", "windows": b"\xef\xbb\xbfa\r\nb\r\n", "empty": b"\xef\xbb\xbf"}
    for name, content in contents.items():
        (tmp_path / name).write_bytes(content)
    blizzard("enqueue", queue_name, *(tmp_path / name for name in contents))
    assert drain(queue) == [b"a", b"b", b"a", b"b"]


def test_a_lambda_event_becomes_a_message_a_record(blizzard, queue, queue_name):
    records = [
        {"eventName": "REMOVE", "dynamodb": {"Keys": {"id": {"N": str(number)}}}}
        for number in range(3)
    ]
    event = json.dumps({"Records": records}, indent=2).encode()
    blizzard("enqueue", queue_name, "--format", "dynamodb", input=event)
    assert [json.loads(body) for body in drain(queue)] == records


def test_a_line_is_sent_while_the_input_is_still_open(shared_cluster, queue, queue_name):
    command = [*BLIZZARD, "enqueue", queue_name]
    environment = {**ENVIRONMENT, "BLIZZARD_MASTER": shared_cluster.address}
    with subprocess.Popen(command, env=environment, stdin=subprocess.PIPE, bufsize=0) as process:
        process.stdin.write(b"early\n")
        with queue.dequeue(wait=PATIENCE_SECONDS) as message:
            assert message.body == b"early"
    assert process.returncode == 0


def test_a_closed_pipe_is_quiet_and_loses_nothing(shared_cluster, queue, queue_name):
    queue.enqueue_many([b"a", b"b"])
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as closed_pipe:
        arguments = ["dequeue", queue_name, "--count", "2", "--master", shared_cluster.address]
        assert run_blizzard(*arguments, stdout=closed_pipe).stderr == b""
    assert drain(queue) == [b"a", b"b"]


def test_status_for_programs_and_for_people(blizzard, shared_cluster, queue, queue_name):
    queue.enqueue(b"waiting")
    status = json.loads(blizzard("status", "--json"))
    assert [entry["ready"] for entry in status["queues"] if entry["name"] == queue_name] == [1]
    assert len(status["nodes"]) == 3
    text = blizzard("status").decode()
    for word in (shared_cluster.address, queue_name, *(node["id"] for node in status["nodes"])):
        assert word in text
