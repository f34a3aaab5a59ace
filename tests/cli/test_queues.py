"""The commands that administer queues and single messages, run in this process."""

import json
import re

import pytest

from blizzard import LeaseLost, QueueNotFound
from blizzard.wire.settings import Settings
from tests.cli.tables import table
from tests.harness.processes import drain

TRICKY = "[/bold] :smile: [red]x\\"


def settings_of(queue):
    stats = json.loads(json.dumps(queue.stats()))
    return {name: stats[name] for name in Settings.__struct_fields__}


def test_every_setting_can_be_given_and_each_limit_lifted(blizzard, shared_client, queue_name):
    options = (
        "--tolerate 2 --window 4 --max-attempts 3 --backoff 500ms,1m --max-hold 2h "
        "--max-bytes 1MiB --history 2d --dedup-window 10 --retention 4d "
        "--concurrency 8 --tenant-concurrency 2 --rate 50/s --tenant-rate 100/15m --jitter 0.5 "
        f"--dead-queue {shared_client.create_queue(queue_name + '-failed').name}"
    )
    expected = {
        "tolerate": 2,
        "window": 4,
        "max_attempts": 3,
        "backoff": [0.5, 60],
        "max_hold": 7200,
        "max_bytes": 2**20,
        "history": 172800,
        "dedup_window": 10,
        "dead_queue": queue_name + "-failed",
        "retention": 345600,
        "concurrency": 8,
        "tenant_concurrency": 2,
        "rate": [50, 1],
        "tenant_rate": [100, 900],
        "jitter": 0.5,
    }
    blizzard("queue", "create", queue_name, *options.split())
    queue = shared_client.queue(queue_name)
    assert settings_of(queue) == expected

    lifted = "--window none --max-attempts none --max-hold none --max-bytes none --backoff 3s"
    lifted += " --concurrency none --tenant-concurrency none --rate none --tenant-rate none"
    blizzard("queue", "set", queue_name, *lifted.split())
    limits = dict.fromkeys(["window", "max_attempts", "max_hold", "max_bytes"])
    limits |= dict.fromkeys(["concurrency", "tenant_concurrency", "rate", "tenant_rate"])
    assert settings_of(queue) == expected | limits | {"backoff": [3, 3]}

    blizzard("queue", "set", queue_name, *options.split())
    assert settings_of(queue) == expected


def test_creating_again_conflicts_only_on_what_is_given(blizzard, attempt, queue_name):
    blizzard("queue", "create", queue_name, "--window", "1")
    blizzard("queue", "create", queue_name)
    line = attempt("queue", "create", queue_name, "--window", "none").code
    assert re.search("window=1.*blizzard queue set", line)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("queue set Q", "Give a setting"),
        ("queue set Q --window wide", "--window.*whole number, or none"),
        ("queue set Q --rate 50", "--rate.*like 50/s"),
        ("queue set Q --rate 0/s", "rate is .*from 1"),
        ("queue set Q --jitter half", "--jitter.*like 0.5"),
        ("enqueue Q --priority 101", "priority is .*-100 to 100"),
        ("schedule set s Q", "either --cron or --every"),
        ("schedule set s Q --cron daily", "not a cron expression"),
        ("schedule delete never-made", "no schedule 'never-made'"),
        ("queue set Q --window 0", "window is .*from 1"),
        ("queue set Q --history none", "--history.*not a duration"),
        ("queue set Q --backoff 1m,1s", "cannot exceed its longest"),
        ("queue set Q --max-bytes lots", "--max-bytes.*not a size"),
        ("queue purge no-such-queue", "no-such-queue"),
        ("enqueue Q --header colour", "NAME=VALUE"),
        ("enqueue Q --delay 1m --ttl 1s", "expire before its delay"),
        ("track", "either an ID"),
        ("track --queue Q", "either an ID"),
        ("track 1-0 --queue Q --dedup-id a", "either an ID"),
        ("track --queue Q --dedup-id unsent", "no message .*unsent"),
        ("track 999999-0", "never sent"),
        ("cancel yesterday", "not a message id"),
    ],
)
def test_bad_input_is_explained(attempt, queue, arguments, complaint):
    result = attempt(*arguments.replace("Q", queue.name).split())
    assert result.code != 0
    assert re.search(complaint, f"{result.code} {result.errors}")


def test_enqueue_gives_its_options_to_every_line(blizzard, shared_client, queue):
    options = "--key k --delay 1h --ttl 2h --header a=1=2 --header b="
    blizzard("enqueue", queue.name, *options.split(), input=b"x\ny\n")
    messages = queue.peek()
    assert [message.body for message in messages] == [b"x", b"y"]
    for message in messages:
        assert (message.key, message.headers) == ("k", {"a": "1=2", "b": ""})
        seen = shared_client.track(message.id)
        assert seen.ready_at - seen.enqueued_at == pytest.approx(3600)
        assert seen.expires_at - seen.enqueued_at == pytest.approx(7200)


def test_the_queue_table_shows_what_is_stuck(blizzard, queue):
    queue.enqueue("dead")
    queue.dequeue().reject("bad")
    blocker = queue.enqueue("first", key="k", delay=3600)
    queue.enqueue("second", key="k")
    queue.enqueue("later", delay=3600)
    queue.pause()
    [row] = [row for row in table(blizzard("queue", "list")) if row["QUEUE"] == queue.name]
    columns = ["READY", "DELAYED", "DEAD", "BLOCKED BY", "PAUSED"]
    assert [row[column] for column in columns] == ["1", "2", "1", blocker, "yes"]
    assert row["OLDEST READY"].startswith("0:0") and row["HISTORY CUT TO"] == "-"


def test_peek_shows_text_as_it_is_and_takes_nothing(blizzard, queue):
    ids = [queue.enqueue(TRICKY, key=TRICKY), *queue.enqueue_many([b"\x1b[2J\n\xff", b"x" * 5000])]
    queue.dequeue().nack(delay=0, error=TRICKY)
    first, second, third = table(blizzard("queue", "peek", queue.name))
    assert first == {"ID": ids[0], "KEY": TRICKY, "ATTEMPTS": "1", "ERROR": TRICKY, "BODY": TRICKY}
    assert (second["BODY"], third["BODY"]) == (r"\x1b[2J\n\xff", "x" * 100 + "...")
    assert table(blizzard("queue", "peek", queue.name, "--count", "1")) == [first]
    assert len(drain(queue)) == 3


def test_pause_and_resume(blizzard, queue):
    queue.enqueue(b"a")
    blizzard("queue", "pause", queue.name)
    assert drain(queue) == []
    blizzard("queue", "resume", queue.name)
    assert drain(queue) == [b"a"]


def test_dead_letters_are_inspected_and_redriven(blizzard, queue):
    id = queue.enqueue(b"a")
    queue.dequeue().reject("no stock")
    [row] = table(blizzard("queue", "peek", f"{queue.name}.dead"))
    assert (row["ID"], row["ERROR"]) == (id, "no stock")
    assert blizzard("queue", "redrive", queue.name) == "redrove 1 message\n"
    assert drain(queue) == [b"a"]


@pytest.mark.parametrize("command", ["purge", "delete"])
@pytest.mark.parametrize("answer", [b"n\n", b"\n", b""])
def test_a_terminal_is_asked_first(attempt, queue, command, answer):
    queue.enqueue_many([b"a", b"b"])
    result = attempt("queue", command, queue.name, input=answer, terminal=True)
    assert "2 messages?" in result.errors
    assert "nothing was changed" in result.code
    assert drain(queue) == [b"a", b"b"]


@pytest.mark.parametrize(
    ("flags", "how"),
    [([], {}), (["--yes"], {"terminal": True}), ([], {"terminal": True, "input": b"y\n"})],
    ids=["script", "yes", "confirmed"],
)
def test_purge_and_delete(attempt, queue, flags, how):
    queue.enqueue_many([b"a", b"b"])
    assert attempt("queue", "purge", queue.name, *flags, **how).output == "purged 2 messages\n"
    assert drain(queue) == []
    assert attempt("queue", "delete", queue.name, *flags, **how).code == 0
    with pytest.raises(QueueNotFound):
        queue.stats()


def test_track_by_id_and_by_dedup_id(blizzard, queue):
    id = queue.enqueue(b"a", dedup_id="order 17")
    queue.dequeue().nack(delay=0, error=f"{TRICKY}\n")
    message = queue.dequeue()
    fields = dict(re.split(" {2,}", line) for line in blizzard("track", id).splitlines())
    assert (fields["state"], fields["attempts"], fields["error"]) == ("leased", "2", rf"{TRICKY}\n")
    assert re.match(r"\d{4}-\d\d-\d\d ", fields["leased at"])
    assert len(fields["nodes"].split(", ")) == 2
    message.ack()
    report = blizzard("track", "--queue", queue.name, "--dedup-id", "order 17", "--json")
    assert json.loads(report).items() >= {"id": id, "state": "done", "holder": None}.items()


def test_a_held_message_is_revoked_before_it_can_be_cancelled(blizzard, attempt, queue):
    id = queue.enqueue(b"a")
    assert "is ready" in attempt("revoke", id).code
    message = queue.dequeue()
    assert "blizzard revoke" in attempt("cancel", id).code
    blizzard("revoke", id)
    with pytest.raises(LeaseLost):
        message.ack()
    blizzard("cancel", id)
    assert "is cancelled" in attempt("cancel", id).code
    assert drain(queue) == []


def test_create_can_keep_or_update_an_existing_queue(blizzard, attempt, queue):
    create = "queue", "create", queue.name, "--max-attempts", "3"
    assert "--if-exists update" in attempt(*create).code
    blizzard(*create, "--if-exists", "keep")
    assert queue.stats()["max_attempts"] == 10
    blizzard(*create, "--if-exists", "update")
    assert queue.stats()["max_attempts"] == 3
    assert "'check', 'keep', 'update'" in attempt(*create, "--if-exists", "drop").errors


def test_priorities_tenants_and_what_holds_a_queue_back_are_shown(blizzard, queue):
    blizzard("enqueue", queue.name, "--tenant", TRICKY, "--priority", "-3", input=b"a\nb\n")
    blizzard("enqueue", queue.name, "--tenant", "small", "--priority", "5", input=b"c\n")
    peeked = table(blizzard("queue", "peek", queue.name))
    ranks = [(row["PRIORITY"], row["TENANT"]) for row in peeked]
    assert ranks == [("-3", TRICKY), ("-3", TRICKY), ("5", "small")]

    blizzard("queue", "set", queue.name, "--concurrency", "1")
    assert queue.dequeue().body == b"c"
    [row] = table(blizzard("queue", "list", "--prefix", queue.name))
    assert row["HELD BACK BY"] == "concurrency"
    assert row["LARGEST TENANTS"] == f"{TRICKY} (2), small (1)"


def test_a_schedule_is_set_listed_replaced_and_deleted(blizzard, queue):
    def listed():
        return [row for row in table(blizzard("schedule", "list")) if row["QUEUE"] == queue.name]

    begin = "schedule", "set", queue.name, queue.name
    blizzard(*begin, TRICKY, "--cron", "0 0 1 1 *", "--timezone", "Asia/Tokyo")
    [row] = listed()
    assert (row["WHEN"], row["BODY"]) == ("0 0 1 1 * (Asia/Tokyo)", TRICKY)
    assert row["NEXT DUE"].endswith("-12-31 15:00:00 UTC")

    blizzard(*begin, "tick", "--every", "100ms", "--overlap", "--catch-up", "3")
    assert queue.dequeue(wait=60).body == b"tick"
    everything = json.loads(blizzard("schedule", "list", "--json"))
    [own] = [each for each in everything if each["name"] == queue.name]
    assert (own["body"], own["every"], own["overlap"], own["catch_up"]) == ("tick", 0.1, True, 3)

    blizzard("schedule", "delete", queue.name)
    assert listed() == []
