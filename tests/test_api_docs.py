"""The reference names exactly what is public, and the guide's snippets run."""

import ast
import inspect
import re
import subprocess
import sys
import typing

import msgspec
import pytest

import blizzard
from blizzard.wire.settings import Settings
from blizzard.wire.topics import TOPIC_SETTINGS
from tests.harness.processes import ENVIRONMENT, PATIENCE_SECONDS, ROOT

REFERENCE = (ROOT / "docs" / "api.md").read_text()
SNIPPETS = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "guide.md").read_text(), re.DOTALL)
# For each heading, the rows of its tables that begin with code, as lists of cells.
SECTIONS = {
    section.partition("\n")[0]: [
        [cell.strip("`") for cell in row.split(" | ")]
        for row in re.findall(r"^\| (`.*) \|$", section, re.MULTILINE)
    ]
    for section in REFERENCE.split("\n## ")[1:]
}
CLASSES = [heading.strip("`") for heading in SECTIONS if heading.startswith("`")]


def call_of(name, function):
    parameters = [
        each.replace(annotation=each.empty)
        for each in inspect.signature(function).parameters.values()
        if each.name != "self"
    ]
    return f"{name}{inspect.Signature(parameters)}"


def members_of(instance):
    """Its attributes by name, and its methods with their parameters."""
    members, kind = set(), instance if isinstance(instance, type) else type(instance)
    for name in dir(instance):
        if not name.startswith("_"):
            member = getattr(kind, name, None)
            members.add(call_of(name, member) if inspect.isfunction(member) else name)
    return members


def test_every_public_name_is_in_the_reference_once():
    listed = [row[0] for heading in ("Asyncio", "Types", "Errors") for row in SECTIONS[heading]]
    assert sorted(CLASSES + listed) == sorted(blizzard.__all__)


def test_each_class_has_exactly_the_members_listed(shared_cluster, shared_client, queue):
    item = blizzard.Item(b"")
    tracking = shared_client.track(queue.enqueue(item))
    constructed = [shared_cluster, shared_client, item]
    actual = {
        type(each).__name__: members_of(each)
        for each in [*constructed, queue, queue.dequeue(), tracking, shared_client.topic("t")]
    }
    for kind in map(type, constructed):
        actual[kind.__name__].add(call_of(kind.__name__, kind))
    assert {name: {row[0] for row in SECTIONS[f"`{name}`"]} for name in CLASSES} == actual


@pytest.mark.parametrize(("name", "counterpart"), SECTIONS["Asyncio"])
def test_the_asyncio_classes_have_the_same_calls(name, counterpart):
    awaited, blocking = getattr(blizzard, name), getattr(blizzard, counterpart)
    assert members_of(awaited) == members_of(blocking)


def test_errors_have_the_bases_listed():
    for name, base, _ in SECTIONS["Errors"]:
        assert getattr(blizzard, name).__bases__[0].__name__ == base


def test_settings_and_counts_are_those_listed(queue):
    defaults = {name: ast.literal_eval(default) for name, default, _ in SECTIONS["Queue settings"]}
    assert defaults == msgspec.structs.asdict(Settings())
    assert {name for name, _ in SECTIONS["Queue counts"]} | set(defaults) == set(queue.stats())


def test_the_types_of_settings_and_stats_are_the_true_ones(queue):
    assert typing.get_type_hints(blizzard.QueueSettings) == typing.get_type_hints(Settings)
    queue.configure(rate=(5, 1), tenant_rate=(2, 1))
    queue.enqueue(b"gives the queue an age", tenant="and a tenant")
    stats, hints = queue.stats(), typing.get_type_hints(blizzard.QueueStats)
    assert type(stats) is dict
    assert msgspec.convert(stats, blizzard.QueueStats) == stats
    assert type(stats["backoff"]) is typing.get_origin(hints["backoff"])
    pairs = {name: hints[name] for name in ("backoff", "rate", "tenant_rate")}
    assert hints == hints | typing.get_type_hints(Settings) | pairs


def test_a_schedules_fields_are_those_listed_and_typed(shared_client, queue):
    shared_client.schedule(queue.name, queue, b"", every=3600)
    [listed] = [each for each in shared_client.schedules() if each["name"] == queue.name]
    shared_client.unschedule(queue.name)
    assert msgspec.convert(listed, blizzard.ScheduleInfo) == listed
    assert {name for name, _ in SECTIONS["Schedules"]} == set(listed)


def test_a_topics_fields_and_its_subscriptions_are_those_listed_and_typed(shared_client, queue):
    topic = shared_client.create_topic(queue.name, retention=60)
    topic.subscribe(queue, {"a": [1]})
    topic.publish(b"gives the topic an age")
    stats, [subscription] = topic.stats(), topic.subscriptions()
    topic.delete()
    assert msgspec.convert(stats, blizzard.TopicStats) == stats
    assert {name for name, _ in SECTIONS["Topic counts and settings"]} == set(stats)
    assert tuple(typing.get_type_hints(blizzard.TopicSettings)) == TOPIC_SETTINGS
    assert msgspec.convert(subscription, blizzard.SubscriptionInfo) == subscription
    assert {name for name, _ in SECTIONS["Subscriptions"]} == set(subscription)


def test_the_guide_runs_from_top_to_bottom(shared_cluster, monkeypatch, capsys):
    monkeypatch.setenv("BLIZZARD_MASTER", shared_cluster.address)
    exec("\n".join(SNIPPETS), {})
    assert capsys.readouterr().out == "b'welcome' {'language': 'en'}\nb'ship order 17'\n"


HANDLER = """
def handle(message):
    print(message.body.decode(), flush=True)
    if input() == "fail":
        raise ValueError("told to")
"""


def test_the_guides_worker_outlives_a_failure_and_a_lost_lease_and_ends_on_sigterm(
    shared_cluster, shared_client, queue
):
    queue.configure(backoff=(300, 300))
    failing, lost, last, untouched = queue.enqueue_many(["failing", "lost", "last", "untouched"])
    [snippet] = [each for each in SNIPPETS if "def work(" in each]
    imports = SNIPPETS[0].partition("\n")[0]
    worker = subprocess.Popen(
        [sys.executable, "-c", f"{imports}\n{snippet}{HANDLER}work({queue.name!r}, handle)"],
        env=ENVIRONMENT | {"BLIZZARD_MASTER": shared_cluster.address},
        text=True,
        **dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE),
    )

    def answer(line):
        print(line, file=worker.stdin, flush=True)

    with worker:
        try:
            assert worker.stdout.readline() == "failing\n"
            answer("fail")
            assert worker.stdout.readline() == "lost\n"
            assert shared_client.revoke(lost)
            assert shared_client.cancel(lost)
            answer("done")
            assert worker.stdout.readline() == "last\n"
            worker.terminate()
            _, log = worker.communicate("done\n", PATIENCE_SECONDS)
        finally:
            worker.kill()
    assert worker.returncode == 0
    assert f"{lost} was taken back" in log
    tracked = [shared_client.track(each) for each in (failing, last, untouched)]
    states = [(each.state, each.attempts) for each in tracked]
    assert states == [("delayed", 1), ("done", 1), ("ready", 0)]
