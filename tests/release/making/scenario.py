"""The calls that bring messages and queues into every state."""

# isort: skip_file
import json
import subprocess
import sys
from contextlib import contextmanager, suppress

import zmq

import blizzard
from blizzard import Item
from blizzard.wire.frames import decode_message, encode_message
from blizzard.wire.messages import Hello, Ping

from ..gateway_calls import arn
from ..processes import wait_until
from ..survey import survey_tracking

YEAR = 365 * 86400
_LONG_MEMORY = {"history": YEAR, "dedup_window": YEAR}
_WORKER = """
import sys, blizzard
client = blizzard.Client(sys.argv[1])
held = client.queue(sys.argv[2]).dequeue(wait=60)
client.queue(sys.argv[2]).dequeue(wait=600)
"""


class Scenario:
    def __init__(self, address, client, gateway):
        self._address = address
        self._client = client
        self._sqs = gateway.sqs
        self.states = {}
        """The state that each id is meant to have; None if it is not to be found."""
        self.receipts = []
        self.dedup_ids = []
        self.sqs_queues = []
        self.sqs_receive = {}

    def play(self):
        self._wait_in_line()
        self._hold()
        self._fail()
        self._lose_holders()
        self._change_connection()
        self._give_up()
        self._end()
        self._administer()
        self._use_sqs()
        self._move()

    def check(self):
        found = survey_tracking(self._client, self.states)
        states = {id: tracking and tracking["state"] for id, tracking in found.items()}
        assert states == self.states, states.items() ^ self.states.items()

    @contextmanager
    def unfinished_business(self):
        """What goes on by itself once a master runs: a connection's lease, and a slow move."""
        orphan = self._queue("orphaned").enqueue(b"its holder is never heard from again")
        self._queue("emptied")
        ids = self._queue("emptying").enqueue_many(str(number) for number in range(300))
        # SQS moves messages only out of some queue's dead queue.
        self._queue("emptying-user", dead_queue="emptying")
        with self._worker("orphaned"):
            self._start_move("emptying", "emptied", MaxNumberOfMessagesPerSecond=1)
            wait_until(lambda: self._client.queue("emptied").stats()["ready"])
            move = {"source": "emptying", "target": "emptied", "user": "emptying-user"}
            yield orphan, move | {"count": len(ids)}

    def _wait_in_line(self):
        self._expect("ready", *(each.id for each in self._client.queue("salvaged").peek()))
        queue = self._queue("plain")
        self._expect("ready", *queue.enqueue_many([b"first", b"", bytes(range(256)), "caf\xe9"]))
        self._expect(
            "ready",
            queue.enqueue(b"headers", headers={"text": "caf\xe9", "bytes": b"\0\xff"}),
            queue.enqueue(b"ttl", ttl=YEAR),
            once := queue.enqueue(b"once", dedup_id="once"),
        )
        assert queue.enqueue_many([Item(b"twice", dedup_id="once"), b"beside a repeat"])[0] == once
        self.dedup_ids.append(["plain", "once", once])
        self._expect("delayed", queue.enqueue(b"delayed", key="late", delay=YEAR, ttl=2 * YEAR))
        self._expect("ready", queue.enqueue(b"behind a delayed key", key="late"))
        self._expect("ready", woken := queue.enqueue(b"its delay has ended", delay=0.05))
        self._await("ready", woken)
        # More runs than one page holds.
        self._queue("long").enqueue_many(Item(str(n), key=f"k{n % 7}") for n in range(140))

    def _hold(self):
        queue = self._queue("held")
        ids = queue.enqueue_many([Item(b"held", key="k"), b"extended", b"done", b"revoked"])
        messages = queue.dequeue_many(4, lease=YEAR)
        messages[1].extend(2 * YEAR)
        messages[2].ack()
        assert self._client.revoke(ids[3])
        self.receipts += [message.receipt for message in messages[:2]]
        self._expect("leased", *ids[:2])
        self._expect("done", ids[2])
        self._expect("ready", ids[3], queue.enqueue(b"behind a held key", key="k"))

        queue = self._queue("window", window=1)
        ids = queue.enqueue_many([b"fills the window", b"outside the window"])
        self.receipts.append(queue.dequeue(lease=YEAR).receipt)
        self._expect("leased", ids[0])
        self._expect("ready", ids[1])

    def _fail(self):
        queue = self._queue("retried", backoff=(YEAR, 2 * YEAR))
        ids = queue.enqueue_many([b"backs off", b"twice failed", b"released", b"lease ran out"])
        queue.dequeue().nack(error="try later")
        queue.dequeue().nack(delay=0, error="first error")
        failing, released = queue.dequeue(), queue.dequeue()
        queue.dequeue(lease=0.05)
        failing.nack(delay=0, error="second error: \u2603")
        released.release()
        self._expect("delayed", ids[0])
        self._expect("ready", *ids[1:])
        self._await("ready", ids[3])

        queue = self._queue("prefetched")
        ids = queue.enqueue_many([b"consumed", b"taken ahead and returned"])
        messages = queue.consume(prefetch=5)
        next(messages).ack()
        messages.close()
        self._expect("done", ids[0])
        self._expect("ready", ids[1])

    def _lose_holders(self):
        queue = self._queue("abandoned")
        self._expect("ready", queue.enqueue(b"its holder closed"))
        with blizzard.Client(self._address) as other:
            held = other.queue("abandoned").dequeue()
        assert self._client.track(held.id).attempts == 1

        queue = self._queue("bereaved")
        self._expect("ready", died := queue.enqueue(b"its holder died"))
        with self._worker("bereaved"):
            pass
        self._expect("ready", queue.enqueue(b"granted to a worker that was gone"))
        self._await("ready", died)

    def _change_connection(self):
        """A client keeps its routing id when it reconnects, so this takes two sockets."""

        def ask(message):
            with zmq.Context() as context, context.socket(zmq.DEALER) as socket:
                socket.connect(self._address)
                socket.send(encode_message(message))
                return decode_message(socket.recv())

        ask(Ping(2, ask(Hello(1, "fixture-host:1")).session, 0, ()))

    def _give_up(self):
        queue = self._queue("failing", max_attempts=1)
        self._expect("ready", queue.enqueue(b"redriven", key="k", headers={"a": "b"}))
        queue.dequeue().reject("not yet")
        ids = queue.enqueue_many([b"rejected", Item(b"out of attempts", key="j"), b"ahead of it"])
        assert queue.redrive() == 1
        queue.dequeue().reject("no good")
        queue.dequeue().nack(error="failed once")
        self._expect("dead", *ids[:2])
        self._expect("ready", ids[2])

        self._queue("letters")
        for name in ("choosy", "deleted-source"):
            queue = self._queue(name, dead_queue="letters")
            self._expect("dead", queue.enqueue(f"a letter of {name}"))
            queue.dequeue().reject("to the chosen queue")
        self._expect(None, queue.enqueue(b"deleted with its queue"))
        queue.delete()

    def _end(self):
        queue = self._queue("ended")
        self._expect("done", done := queue.enqueue(b"done", dedup_id="finished"))
        self.dedup_ids.append(["ended", "finished", done])
        queue.dequeue().ack(then=[("plain", Item(b"enqueued by an ack", key="then"))])
        self._expect("cancelled", *queue.enqueue_many([b"purged", b"purged too"]))
        assert queue.purge() == 2
        self._expect("cancelled", cancelled := queue.enqueue(b"cancelled"))
        assert self._client.cancel(cancelled)
        self._expect("expired", expired := queue.enqueue(b"expired", ttl=0.05))
        self._await("expired", expired)

        self._expect("expired", old := self._queue("brief", retention=0.05).enqueue(b"outlived"))
        self._await("expired", old)

        queue = self._client.create_queue("forgetful", history=0.05, dedup_window=0.05)
        self._expect(None, queue.enqueue(b"pruned", dedup_id="pruned"))
        queue.dequeue().ack()

    def _administer(self):
        queue = self._queue("paused")
        self._expect("ready", queue.enqueue(b"waits for resume"))
        queue.pause()
        with suppress(blizzard.QueueConflict):
            self._queue("paused", window=5)

        self._expect(None, self._queue("reused").enqueue(b"of the name's first queue"))
        self._client.queue("reused").delete()
        self._expect("ready", self._queue("reused").enqueue(b"of the name's second queue"))

        self._queue("configured", tolerate=0).configure(
            tolerate=1,
            window=7,
            max_attempts=None,
            backoff=(2, 3.5),
            max_hold=YEAR,
            max_bytes=10**9,
            history=2 * YEAR,
            dedup_window=3 * YEAR,
            dead_queue="letters",
            retention=4 * YEAR,
        )

    def _use_sqs(self):
        sqs = self._sqs
        self.sqs_queues += ["sqs", "sqs-letters", "sqs.fifo"]
        sqs("CreateQueue", QueueName="sqs-letters")
        sqs("CreateQueue", QueueName="sqs", Attributes={"DelaySeconds": "9"}, tags={"team": "a"})
        policy = json.dumps({"deadLetterTargetArn": arn("sqs-letters"), "maxReceiveCount": 5})
        attributes = {"DelaySeconds": "0", "VisibilityTimeout": "43000", "RedrivePolicy": policy}
        sqs("SetQueueAttributes", "sqs", Attributes=attributes)
        sqs("TagQueue", "sqs", Tags={"stage": "test"})
        for visibility in (43000, 1):
            self._expect("done", id := sqs("SendMessage", "sqs", MessageBody="x")["MessageId"])
            [message] = sqs("ReceiveMessage", "sqs", VisibilityTimeout=visibility)["Messages"]
            if visibility == 1:
                self._await("ready", id)  # So that it is deleted late.
            sqs("DeleteMessage", "sqs", ReceiptHandle=message["ReceiptHandle"])

        attributes = {"FifoQueue": "true", "ContentBasedDeduplication": "true"}
        sqs("CreateQueue", QueueName="sqs.fifo", Attributes=attributes)
        typed = {"count": {"DataType": "Number.int", "StringValue": "17"}}
        for body in ("one", "two"):
            message = {"MessageBody": body, "MessageGroupId": "g", "MessageAttributes": typed}
            self._expect("leased", sqs("SendMessage", "sqs.fifo", **message)["MessageId"])
        request = {
            "queue": "sqs.fifo",
            "MaxNumberOfMessages": 10,
            "VisibilityTimeout": 43000,
            "ReceiveRequestAttemptId": "attempt",
            "MessageAttributeNames": ["All"],
            "MessageSystemAttributeNames": ["All"],
        }
        self.sqs_receive = {"request": request, "answer": sqs("ReceiveMessage", **request)}

    def _move(self):
        self._queue("moved-to")
        source = self._client.queue("sqs-letters")
        self._expect("ready", moved := source.enqueue(b"moved", key="k"))
        self._start_move("sqs-letters", "moved-to")
        wait_until(lambda: self._client.track(moved).queue == "moved-to")
        wait_until(lambda: self._last_move("sqs-letters") == "COMPLETED")
        # It never was a dead letter, so there is no queue to send it back to.
        self._expect("ready", *source.enqueue_many([b"stays"] * 5))
        self._sqs("StartMessageMoveTask", SourceArn=arn("sqs-letters"))
        wait_until(lambda: self._last_move("sqs-letters") == "FAILED")
        task = self._start_move("sqs-letters", "moved-to", MaxNumberOfMessagesPerSecond=1)
        self._sqs("CancelMessageMoveTask", **task)

    def _start_move(self, source, target, **options):
        ends = {"SourceArn": arn(source), "DestinationArn": arn(target)}
        return self._sqs("StartMessageMoveTask", **ends, **options)

    def _last_move(self, source):
        return self._sqs("ListMessageMoveTasks", SourceArn=arn(source))["Results"][0]["Status"]

    @contextmanager
    def _worker(self, name):
        """A process that holds the queue's one message and waits for another, until killed."""
        queue = self._client.queue(name)
        with subprocess.Popen([sys.executable, "-c", _WORKER, self._address, name]) as worker:
            try:
                wait_until(lambda: queue.stats()["leased"] and queue.stats()["waiting_consumers"])
                yield
            finally:
                worker.kill()

    def _queue(self, name, **settings):
        return self._client.create_queue(name, **_LONG_MEMORY, **settings)

    def _expect(self, state, *ids):
        self.states |= dict.fromkeys(ids, state)

    def _await(self, state, id):
        wait_until(lambda: self._client.track(id).state == state)
