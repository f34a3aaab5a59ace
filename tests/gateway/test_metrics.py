"""`/metrics`, and the alert rules and the manual that name them."""

import re

import yaml
from prometheus_client.parser import text_string_to_metric_families

from blizzard import Item
from tests.gateway.calls import fetch, list_queues, query
from tests.harness.processes import ROOT, wait_until


def scrape(gateway):
    families = text_string_to_metric_families(fetch(gateway.url, "/metrics").text)
    return [sample for family in families for sample in family.samples]


def value(samples, name, **labels):
    return sum(
        sample.value
        for sample in samples
        if sample.name == f"blizzard_{name}" and labels.items() <= sample.labels.items()
    )


def test_metrics_follow_the_cluster(gateway, shared_client, queue):
    source = shared_client.create_queue(f"{queue.name}-source", dead_queue=queue.name)
    queue.enqueue_many([b"message"] * 10)
    queue.enqueue(b"later", delay=600)
    messages = queue.dequeue_many(9)
    queue.ack_many(messages[:4])
    for message in messages[4:7]:
        message.reject("no")
    samples = scrape(gateway)
    for state, count in {"ready": 1, "leased": 2, "delayed": 1, "dead": 3}.items():
        assert value(samples, "queue_messages", queue=queue.name, state=state) == count
    assert value(samples, "queue_enqueued_total", queue=queue.name) == 11
    assert value(samples, "queue_done_total", queue=queue.name) == 4
    assert value(samples, "queue_takes_dead_letters", queue=queue.name) == 1
    assert value(samples, "queue_takes_dead_letters", queue=source.name) == 0
    assert value(samples, "node_state", state="up") == value(samples, "node_state") == 3
    for name in ("safe", "master_reachable", "master_leader", "master_in_sync"):
        assert value(samples, name) == 1


def test_metrics_follow_topics(gateway, shared_client, queue):
    topic = shared_client.create_topic(queue.name, retention=600)
    topic.subscribe(queue)
    topic.publish_many([b"one", b"two"])
    queue.delete()
    topic.publish(b"missed")
    samples = scrape(gateway)
    counts = {"published_total": 3, "missed_total": 1, "subscriptions": 1, "retained_messages": 3}
    assert {name: value(samples, f"topic_{name}", topic=topic.name) for name in counts} == counts
    assert topic.name in [each["name"] for each in fetch(gateway.url, "/api/status").json["topics"]]
    topic.delete()
    assert topic.name not in str(scrape(gateway))


def test_calls_are_counted_and_made_up_operations_make_no_series(gateway):
    before = scrape(gateway)
    list_queues(gateway.url)
    list_queues(gateway.url, {"X-Amz-Target": "AmazonSQS.MadeUp"})
    fetch(gateway.url, "/missing")
    for action in ("ListTopics", "MadeUp"):
        query(gateway.url, f"Version=2010-03-31&Action={action}")
    after = scrape(gateway)
    for name, labels in [
        ("gateway_sqs_requests_total", {"operation": "ListQueues", "status": "200"}),
        ("gateway_sqs_requests_total", {"operation": "other", "status": "400"}),
        ("gateway_sns_requests_total", {"operation": "ListTopics", "status": "200"}),
        ("gateway_sns_requests_total", {"operation": "other", "status": "400"}),
        ("gateway_page_requests_total", {"status": "404"}),
    ]:
        assert value(after, name, **labels) == value(before, name, **labels) + 1
    assert "MadeUp" not in str(after)


def test_each_metric_and_label_in_the_alert_rules_exists(gateway, queue):
    list_queues(gateway.url)
    samples = scrape(gateway)
    (group,) = yaml.safe_load((ROOT / "examples/alerts.yml").read_text())["groups"]
    assert len(group["rules"]) > 5
    for rule in group["rules"]:
        labels = {"instance"}
        for name, label, wanted in re.findall(r'(blizzard_\w+)(?:\{(\w+)="(\w+)")?', rule["expr"]):
            matching = [
                sample
                for sample in samples
                if sample.name == name and sample.labels.get(label, "") == wanted
            ]
            assert matching, f"{rule['alert']} names {name}"
            labels.update(matching[0].labels)
        assert set(re.findall(r"\$labels\.(\w+)", rule["annotations"]["summary"])) <= labels


def test_the_manual_lists_exactly_the_metrics_served(gateway):
    served = re.findall(r"^# TYPE (blizzard_\w+)", fetch(gateway.url, "/metrics").text, re.M)
    listed = re.findall(r"`(blizzard_\w+)`", (ROOT / "docs/gateway.md").read_text())
    assert set(listed) == set(served)


def test_a_delayed_message_has_an_age_but_not_the_one_that_alerts(gateway, queue):
    queue.enqueue(b"later", delay=600)
    wait_until(lambda: value(scrape(gateway), "queue_oldest_age_seconds", queue=queue.name))
    assert value(scrape(gateway), "queue_oldest_ready_age_seconds", queue=queue.name) == 0
    queue.enqueue(b"now")
    wait_until(lambda: value(scrape(gateway), "queue_oldest_ready_age_seconds", queue=queue.name))
    assert "queue_oldest_age" not in (ROOT / "examples/alerts.yml").read_text()


def test_what_holds_a_queue_back_is_shown_and_tenants_make_no_series(gateway, queue):
    def own():
        return [each for each in scrape(gateway) if each.labels.get("queue") == queue.name]

    queue.configure(concurrency=1)
    before = wait_until(lambda: [each.labels for each in own()])
    queue.enqueue_many(Item(b"", tenant=f"tenant {number}") for number in range(50))
    queue.dequeue()
    wait_until(lambda: value(own(), "queue_held_back", by="concurrency"))
    assert value(own(), "queue_held_back") == 1
    assert [each.labels for each in own()] == before
