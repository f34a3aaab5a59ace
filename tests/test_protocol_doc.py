"""`docs/protocol.md` is complete, and a client written from it alone works."""

import itertools
import os
import re
import struct
import time
from pathlib import Path
from typing import get_args

import msgspec
import pytest
import xxhash
import zmq
from msgspec import msgpack

# Only the checks of the page's tables use these. The client knows nothing of Blizzard's code.
from blizzard.wire import batch as batches
from blizzard.wire import commands, frames, messages, values
from tests.harness.processes import wait_until

PAGE = (Path(__file__).parents[1] / "docs" / "protocol.md").read_text()
ROWS = dict(re.findall(r"^\| `(\w+)` \| (?:`([^`]*)` )?\|", PAGE.split("## Batches")[0], re.M))
ACK, NACK = 0, 1


def documented_fields(name):
    """Each field's name, and its default in a list that is empty if it has none."""
    fields = [field.partition("=") for field in ROWS[name].split(", ") if field]
    return [
        (field, [msgspec.json.decode(default.replace("nil", "null"))] if default else [])
        for field, _, default in fields
    ]


def with_defaults(name, given):
    fields = documented_fields(name)
    return given[: len(fields)] + [default[0] for _, default in fields[len(given) :]]


def envelope(batch, content):
    return struct.pack("<BQ", 1, xxhash.xxh3_64_intdigest(content, seed=batch))


class TinyClient:
    """One call at a time, on a cluster whose nodes stay up."""

    def __init__(self, context, master):
        self.context, self.master, self.sockets = context, master, {}
        self.requests, self.sequences = itertools.count(1), itertools.count(1)
        self.serials = itertools.count()
        self.taken = 0
        _, self.session, _ = self.ask("Hello", "tiny", expect="Opened")

    def exchange(self, address, message, *payload, expect):
        """The reply's fields, then its batch if it has one."""
        if address not in self.sockets:
            self.sockets[address] = self.context.socket(zmq.DEALER)
            self.sockets[address].routing_id = b"t" + os.urandom(8)
            self.sockets[address].connect(address)
        socket = self.sockets[address]
        for _ in range(15):
            socket.send_multipart([b"\x01" + msgpack.encode(message), *payload])
            while socket.poll(2000):
                head, *rest = socket.recv_multipart()
                assert head[0] == 1
                name, *fields = msgpack.decode(head[1:])
                if fields[:1] == [message[1]]:
                    fields = with_defaults(name, fields)
                    if name == "Refused" and fields[1] == "NotEnoughNodes":
                        continue
                    if name == "Stored" and fields[1]:
                        continue
                    if name == "StoreAgain" and message[0] == "InlineCommit":
                        message[1], message[9] = next(self.requests), message[9] + 1
                        continue
                    assert name == expect, fields
                    return fields + rest
        raise TimeoutError(message)

    def ask(self, name, *fields, expect):
        return self.exchange(self.master, [name, next(self.requests), *fields], expect=expect)

    def commit(self, entries=(), settlements=(), command=None, sequence=None):
        sequence = sequence or next(self.sequences)
        fields = self.session, sequence, sequence, 0, entries, settlements, command
        _, outcome = self.ask("Commit", *fields, expect="Decided")
        ids, error, *_ = with_defaults("Outcome", outcome)
        return error or ids

    def store(self, queue, bodies):
        reserved = self.ask("Reserve", self.session, queue, 1, 0, expect="Reserved")
        _, batch, _, (nodes, *_), addresses, stamp, voucher = reserved
        content = msgpack.encode([queue, self.session, next(self.serials), time.time(), bodies])
        block = envelope(batch, content) + content
        store = ["Store", batch, nodes, stamp, voucher]
        self.exchange(addresses[nodes[0]], store, block, expect="Stored")
        return [queue, batch, len(bodies), len(block), nodes]

    def dequeue(self, queue, count, accept=True):
        """For each message, its lease, position, attempts and body."""
        fields = self.session, 0, self.taken, [queue], count, 0.0
        _, lease, _, spans, addresses, *_ = self.ask("Lease", *fields, expect="Granted")
        found = []
        for position, batch, offset, length, attempts, (node, *_), *_ in spans:
            _, block = self.exchange(addresses[node], ["Fetch", batch, node], expect="Fetched")
            assert block[:9] == envelope(batch, block[9:])
            bodies = msgpack.decode(block[9:])[4][offset : offset + length]
            found += [(lease, position + n, attempts, body) for n, body in enumerate(bodies)]
        if spans and accept:
            self.taken = lease
        return found

    def close(self):
        self.ask("Ping", self.session, 0, [], True, expect="Pong")


@pytest.fixture
def tiny(shared_cluster, queue_name):
    context = zmq.Context()
    try:
        client = TinyClient(context, shared_cluster.address)
        assert client.commit(command=["CreateQueue", queue_name, {"tolerate": 1}]) == []
        yield client
        client.close()
    finally:
        context.destroy(linger=0)


def test_a_client_written_from_the_page_enqueues_leases_fetches_and_acks(tiny, queue_name):
    entry = tiny.store(queue_name, [b"one", b"", b"three"])
    [(queue_id, *ids)] = tiny.commit([entry])
    assert ids == [0, 3]

    held = tiny.dequeue(queue_name, 10)
    lease = held[0][0]
    assert held == [(lease, 0, 1, b"one"), (lease, 1, 1, b""), (lease, 2, 1, b"three")]
    assert tiny.commit(settlements=[[lease, 0, 2, ACK], [lease, 2, 1, NACK, 0.0]]) == []
    assert tiny.commit(settlements=[[lease, 0, 1]]) == "LeaseLost"

    [(lease, *again)] = tiny.dequeue(queue_name, 10)
    assert again == [2, 2, b"three"]
    assert tiny.commit(settlements=[[lease, 2, 1]]) == []
    assert tiny.dequeue(queue_name, 10) == []
    assert tiny.ask("Track", [queue_id, 2], expect="Answer")[1]["state"] == "done"
    assert tiny.ask("Locate", entry[1], expect="Located")[1] is None


def test_a_repeated_commit_adds_nothing_and_a_floor_closes_a_gap(tiny, queue_name):
    entry = tiny.store(queue_name, [b"once"])
    [ids] = tiny.commit([entry], sequence=5)
    assert tiny.commit([entry], sequence=5) == [ids]
    assert [body for *_, body in tiny.dequeue(queue_name, 10)] == [b"once"]


def test_a_lease_that_was_not_taken_goes_back_at_no_cost(tiny, queue_name):
    tiny.commit([tiny.store(queue_name, [b"unseen"])])
    [(first, *dropped)] = tiny.dequeue(queue_name, 1, accept=False)
    [(second, *kept)] = tiny.dequeue(queue_name, 1)
    assert first != second
    assert dropped == kept == [0, 1, b"unseen"]


def test_the_short_route_needs_no_request_to_a_node(tiny, queue_name):
    def commit(name, *fields):
        sequence = next(tiny.sequences)
        _, outcome = tiny.ask(
            name, tiny.session, sequence, sequence, 0, [], *fields, expect="Decided"
        )
        return with_defaults("Outcome", outcome)

    wait_until(lambda: tiny.ask("Ping", tiny.session, 0, [], expect="Pong")[2] >= 2)
    [(_, *ids)], *_ = commit("InlineCommit", [], None, 0, [[queue_name, 0, [b"one", b"two"]]])
    assert ids == [0, 2]

    fields = tiny.session, 0, 0, [queue_name], 1, 0.0, 0.0, False, "", True
    _, lease, _, [span], _, _, [batch], _ = tiny.ask("Lease", *fields, expect="Granted")
    assert (span[0], batch[4]) == (0, [b"one"])
    assert commit("AckEach", [[lease, 0, 2]]) == [[], "", "", [[lease, 1, 1]]]

    too_large = [[queue_name, 1, [bytes(16 * 1024 + 1)]]]
    assert commit("InlineCommit", [], None, 0, too_large)[1] == "MessageTooLarge"
    assert list(tiny.sockets) == [tiny.master]
    assert [body for *_, body in tiny.dequeue(queue_name, 10)] == [b"two"]


NESTED = [values.Stamp, values.Entry, values.Settlement, values.Span, values.Outcome]
NESTED += [
    values.Traits,
    values.Fate,
    values.Schedule,
    values.Routing,
    values.Published,
    batches.Options,
    batches.Inline,
]
DOCUMENTED = [*frames.MESSAGE_TYPES, *NESTED, messages.Contact, *get_args(commands.Command)]


@pytest.mark.parametrize("kind", DOCUMENTED, ids=lambda kind: kind.__name__)
def test_the_page_gives_the_fields_in_order_with_their_defaults(kind):
    def default(field):
        if field.required:
            return []
        value = field.default_factory() if field.default is msgspec.NODEFAULT else field.default
        return ["" if value == b"" else msgpack.decode(msgpack.encode(value))]

    actual = [(field.name, default(field)) for field in msgspec.structs.fields(kind)]
    assert documented_fields(kind.__name__) == actual


def test_the_page_lists_nothing_else():
    assert set(ROWS) == {kind.__name__ for kind in DOCUMENTED}


def test_the_example_frame_is_right():
    assert frames.encode_message(messages.Hello(1, "w")).hex(" ") in PAGE
