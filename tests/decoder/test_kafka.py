"""Kafka as source and sink, over the real protocol, against librdkafka's mock cluster."""

import ctypes
import json
import socket
import sqlite3
import uuid
from contextlib import closing
from functools import partial
from pathlib import Path
from threading import Event

import pytest
from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, Producer, TopicPartition

from blizzard.actors.decoder.errors import BadConfig
from blizzard.actors.decoder.kafka_settings import make_client, stream_connection
from blizzard.actors.decoder.sources.positions import Positions
from tests.harness.processes import ROOT, wait_until

from .running import RESET, body, terminate, tied_history
from .samples import FULL_KAFKA_STREAM, PUBLIC, needs_public_files, write_config


class Kafka:
    """The brokers live inside this producer, on loopback ports."""

    def __init__(self):
        self.producer = Producer({"test.mock.num.brokers": 1, "log_level": 0, "linger.ms": 1})
        [broker] = self.producer.list_topics(timeout=60).brokers.values()
        self.address = f"{broker.host}:{broker.port}"

    def send(self, topic, messages):
        for key, value in messages:
            self.producer.produce(topic, value, key)
        assert self.producer.flush(60) == 0

    def partitions(self, topic):
        return list(self.producer.list_topics(topic, 60).topics[topic].partitions)

    def read(self, topic, count):
        settings = {"bootstrap.servers": self.address, "group.id": "test", "log_level": 0}
        with closing(Consumer(settings | {"enable.auto.commit": False})) as consumer:
            consumer.assign(
                [TopicPartition(topic, each, OFFSET_BEGINNING) for each in self.partitions(topic)]
            )
            return consumer.consume(count, 60)


@pytest.fixture(scope="module")
def kafka():
    return Kafka()


@pytest.fixture
def topic(kafka, decoders):
    name = uuid.uuid4().hex
    kafka.partitions(name)
    decoders.configure("kafka", name, stream={"broker.list": kafka.address, RESET: "smallest"})
    return name


def mirror_despite_kills(kafka, topic, decoders):
    messages, expected = tied_history(6_000, keys=1_500)
    parts = [messages[start : start + 2_000] for start in range(0, 6_000, 2_000)]
    decoders.kill_at_random(partial(kafka.send, topic, part) for part in parts)
    decoders.drain()
    assert decoders.values() == expected


@needs_public_files
def test_the_sample_config_mirrors_a_topic_despite_kills(kafka, decoders):
    settings = json.loads((PUBLIC / "spec/stream-config.json").read_text())["streamConfigs"]
    write_config(decoders.config, settings | {"stream.kafka.broker.list": kafka.address})
    mirror_despite_kills(kafka, settings["stream.kafka.topic.name"], decoders)
    assert {"created_at_timestamp", "is_deleted"} <= decoders.rows()[0].keys()


def test_a_config_that_names_the_columns_mirrors_a_topic_despite_kills(kafka, decoders):
    write_config(decoders.config, FULL_KAFKA_STREAM | {"stream.kafka.broker.list": kafka.address})
    mirror_despite_kills(kafka, "ferry-changes", decoders)
    assert {"changed_at", "scrapped"} <= decoders.rows()[0].keys()


def test_the_example_config_mirrors_a_topic_despite_kills(kafka, decoders):
    settings = json.loads((ROOT / "examples/decoder-kafka.json").read_text())["streamConfigs"]
    write_config(decoders.config, settings | {"stream.kafka.broker.list": kafka.address})
    mirror_despite_kills(kafka, settings["stream.kafka.topic.name"], decoders)


def test_bad_records_are_set_aside_once_and_dropping_the_table_starts_over(kafka, topic, decoders):
    kafka.send(topic, [("a", b"\xff"), ("a", None), ("a", f'[{body("a")}, {{"x": 1}}]')])
    decoders.drain()
    assert '"records": 0' in decoders.drain().stderr
    assert decoders.values() == {"a": "x"}
    binary, member = decoders.rejects()
    assert (binary["body_base64"], member["body"]) == ("/w==", '{"x":1}')
    assert member["message"].endswith("offset 2") and "record 2" in member["reason"]

    with closing(sqlite3.connect(decoders.database)) as database:
        database.execute("drop table mirror")
    decoders.drain()
    assert decoders.values() == {"a": "x"}


@pytest.mark.parametrize("in_group", [False, True])
def test_a_position_that_is_gone_goes_on_from_the_oldest_record(kafka, topic, decoders, in_group):
    # Partitions 0 and 1 have lost their place, and 2 has been read past its first record.
    for number, key in [(0, "a"), (1, "b"), (2, "read"), (2, "c"), (3, "d")]:
        kafka.producer.produce(topic, body(key), partition=number)
    kafka.send(topic, [])
    offsets = {0: 999_999, 1: 999_999, 2: 1}
    if in_group:
        group = {"group.id": topic, "session.timeout.ms": "3000", "heartbeat.interval.ms": "200"}
        decoders.configure("kafka", topic, stream={"broker.list": kafka.address, **group})
        with closing(Consumer({"bootstrap.servers": kafka.address, "group.id": topic})) as other:
            places = [TopicPartition(topic, *each) for each in offsets.items()]
            other.commit(offsets=places, asynchronous=False)
    else:
        reader = f"kafka {topic} to table mirror"
        with closing(Positions(decoders.database, reader, Event())) as positions:
            positions.save({str(number): str(at) for number, at in offsets.items()})
    log = decoders.drain().stderr
    assert "changes are lost" in log and '"records": 4' in log
    assert list(decoders.values()) == ["a", "b", "c", "d"]


def test_a_positions_file_tells_outputs_apart_and_follows_a_dropped_table(kafka, topic, decoders):
    kafka.send(topic, [("a", body("a"))])
    decoders.options = ["--positions", decoders.directory / "positions"]
    for folder in (decoders.directory / "one", decoders.directory / "two"):
        folder.mkdir()
        for sink in (["--jsonl", folder / "rows"], ["--sqlite", folder / "db", "--table", "t"]):
            decoders.sink = sink
            assert '"records": 1' in decoders.drain().stderr
    with closing(sqlite3.connect(folder / "db")) as database:
        database.execute("drop table t")
    assert '"records": 1' in decoders.drain().stderr
    decoders.sink[1] = folder / "../one/db"
    assert '"records": 0' in decoders.drain().stderr


def test_a_start_at_the_end_is_kept_across_a_kill(kafka, topic, decoders):
    decoders.configure("kafka", topic, stream={"broker.list": kafka.address})
    kafka.send(topic, [("old", body("old"))])
    first = decoders.start(until="reading partitions")
    standby = decoders.start(until="another decoder is moving")
    first.kill()
    first.wait()
    kafka.send(topic, [("new", body("new"))])
    assert wait_until(decoders.values) == {"new": "x"}
    terminate(standby)


def test_a_group_shares_the_partitions(kafka, topic, decoders):
    group = {"consumer.prop.group.id": topic, "consumer.prop.session.timeout.ms": "3000"}
    group |= {"consumer.prop.heartbeat.interval.ms": "200", RESET: "smallest"}
    decoders.configure("kafka", topic, stream={"broker.list": kafka.address, **group})
    both = [decoders.start(), decoders.start()]

    def share(decoder):
        events = [json.loads(line) for line in decoder.log().split("\n")[:-1]]
        return [[], *(event["partitions"] for event in events if "partitions" in event)][-1]

    wait_until(lambda: [len(share(each)) for each in both] == [2, 2])
    messages, expected = tied_history(2_000, keys=500)
    kafka.send(topic, messages)
    wait_until(lambda: decoders.values() == expected)
    for each in both:
        wait_until(lambda each=each: "records applied" in each.log())
    settings = {"bootstrap.servers": kafka.address, "group.id": topic, "log_level": 0}
    with closing(Consumer(settings)) as observer:
        places = [TopicPartition(topic, number) for number in range(4)]
        wait_until(lambda: sum(place.offset for place in observer.committed(places, 60)) == 2_000)


@pytest.fixture
def kafka_without_groups():
    """A mock cluster that denies every group. Only librdkafka's C interface can ask for that."""
    maps = Path("/proc/self/maps")
    loaded = maps.read_text().split() if maps.exists() else []
    paths = [word for word in loaded if "/librdkafka" in word]
    if not paths:
        pytest.skip("cannot find the librdkafka that is loaded")
    library = ctypes.CDLL(paths[0])

    def call(name, *arguments, gives=ctypes.c_void_p):
        function = getattr(library, f"rd_kafka_{name}")
        function.restype = gives
        result = function(*arguments)
        return ctypes.c_void_p(result) if gives is ctypes.c_void_p else result

    producer, find_coordinator = 0, 10
    owner = call("new", producer, None, None, ctypes.c_size_t(0))
    cluster = call("mock_cluster_new", owner, 1)
    errors = (ctypes.c_int * 1000)(*[KafkaError.GROUP_AUTHORIZATION_FAILED] * 1000)
    call("mock_push_request_errors_array", cluster, find_coordinator, ctypes.c_size_t(1000), errors)
    yield call("mock_cluster_bootstraps", cluster, gives=ctypes.c_char_p).decode()
    call("mock_cluster_destroy", cluster)
    call("destroy", owner)


def test_without_a_group_id_no_right_to_a_group_is_needed(kafka_without_groups, decoders):
    producer = Producer({"bootstrap.servers": kafka_without_groups, "log_level": 0})
    producer.produce("changes", body("a"))
    assert producer.flush(60) == 0
    stream = {"broker.list": kafka_without_groups, RESET: "smallest"}
    decoders.configure("kafka", "changes", stream=stream)
    decoders.drain()
    assert decoders.values() == {"a": "x"}
    decoders.configure("kafka", "changes", stream=stream | {"group.id": "ours"})
    result = decoders.run()
    assert result.returncode == 1 and "authorization failed" in result.stderr


def java_partition(key, partitions):
    """The Java client's choice, from the definition of MurmurHash2."""
    factor, mask = 0x5BD1E995, 0xFFFFFFFF
    state, whole = 0x9747B28C ^ len(key), len(key) // 4 * 4
    for start in range(0, whole, 4):
        word = int.from_bytes(key[start : start + 4], "little") * factor & mask
        state = (state * factor ^ (word ^ word >> 24) * factor) & mask
    if key[whole:]:
        state = (state ^ int.from_bytes(key[whole:], "little")) * factor & mask
    state = (state ^ state >> 13) * factor & mask
    return ((state ^ state >> 15) & 0x7FFFFFFF) % partitions


def test_rows_reach_a_topic_partitioned_as_java_would(kafka, topic, decoders):
    keys = [f"key-{number}" for number in range(50)]
    kafka.send(topic, [(key, body(key)) for key in keys])
    decoders.sink = ["--to-topic", f"{topic}-rows"]
    decoders.drain()
    rows = kafka.read(f"{topic}-rows", len(keys))
    assert sorted(json.loads(row.value())["id"] for row in rows) == sorted(keys)
    assert len({row.key() for row in rows}) == len(keys)
    assert [row.partition() for row in rows] == [java_partition(row.key(), 4) for row in rows]


def test_rows_that_no_broker_took_are_not_committed_at_sigterm(kafka, topic, decoders):
    kafka.send(topic, [("a", body("a"))])
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        decoders.sink = ["--to-topic", "rows", "--to-brokers", f"127.0.0.1:{deaf.getsockname()[1]}"]
        terminate(decoders.start(until="waiting for Kafka"))
    decoders.sink = ["--to-topic", "rows"]
    assert '"records": 1' in decoders.drain().stderr


def test_java_security_settings_are_translated():
    login = 'org.apache.kafka.common.security.scram.ScramLoginModule required username="me" '
    assert stream_connection(
        {
            "broker.list": "broker:1",
            "zk.broker.url": "zookeeper:1",
            "security.protocol": "SASL_SSL",
            "consumer.prop.sasl.jaas.config": login + 'password="a \\"b\\";";',
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": "ca.pem",
        }
    ) == {
        "bootstrap.servers": "broker:1",
        "security.protocol": "SASL_SSL",
        "sasl.username": "me",
        "sasl.password": 'a "b";',
        "ssl.ca.location": "ca.pem",
    }


@pytest.mark.parametrize(
    "name", ["ssl.truststore.location", "sasl.jaas.config", "sasl.login.callback.handler.class"]
)
def test_unsupported_security_settings_are_refused_by_name(kafka, name):
    with pytest.raises(BadConfig, match=name):
        make_client(Producer, stream_connection({"broker.list": kafka.address, name: "x"}))
