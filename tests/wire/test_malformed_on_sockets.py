"""Real actors log a malformed frame, drop it, and go on serving the same connection."""

from random import Random

import zmq

from blizzard.wire.frames import decode_message, encode_message
from blizzard.wire.messages import Answer, Fetch, Fetched, GetStatus
from tests.harness.processes import PATIENCE_SECONDS

GARBAGE = [
    [b""],
    [b"\x01"],
    [b"GET / HTTP/1.1\r\n\r\n"],
    [b"\x01" + Random(0).randbytes(100_000)],
    [b"\x01\x93\xa6Answer\x07" + b"\x91" * 100_000],
    [encode_message(GetStatus(1))[:-1]],
    [encode_message(GetStatus(1)), b"too", b"many frames"],
]


def ask_after_garbage(address, question):
    with zmq.Context() as context, context.socket(zmq.DEALER) as socket:
        socket.linger, socket.rcvtimeo = 0, PATIENCE_SECONDS * 1000
        socket.connect(address)
        for frames in GARBAGE:
            socket.send_multipart(frames)
        socket.send(encode_message(question))
        return decode_message(socket.recv())


def test_malformed_frames_are_logged_and_dropped(cluster, client, tmp_path):
    answer = ask_after_garbage(cluster.address, GetStatus(2))
    assert isinstance(answer, Answer) and answer.request == 2
    for node in answer.value["nodes"]:
        assert ask_after_garbage(node["address"], Fetch(999, node["id"])) == Fetched(999)

    logs = [path.read_text() for path in (tmp_path / "cluster").glob("*.log")]
    assert [log.count("malformed frame dropped") for log in logs] == [len(GARBAGE)] * 4
    queue = client.create_queue("orders", tolerate=2)
    queue.enqueue(b"still serving")
    assert queue.dequeue().body == b"still serving"
