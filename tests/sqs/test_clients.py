"""The aws command and a Celery worker, unchanged, and what they see of an outage."""

import asyncio
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import partial

import pytest

import blizzard
from blizzard.actors.gateway.sqs.calls import SqsCall
from blizzard.actors.gateway.sqs.cluster import Cluster
from blizzard.actors.gateway.sqs.operations import perform
from tests.gateway.calls import JSON, sqs_client
from tests.gateway.running import Gateway
from tests.harness.processes import ENVIRONMENT, PATIENCE_SECONDS, local_cluster, wait_until
from tests.sqs import celery_app
from tests.sqs.queues import SqsQueue

AWS_ENVIRONMENT = {name: value for name, value in ENVIRONMENT.items() if name[:4] != "AWS_"} | {
    "AWS_ACCESS_KEY_ID": "key",
    "AWS_SECRET_ACCESS_KEY": "secret",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
}


needs_aws = pytest.mark.skipif(not shutil.which("aws"), reason="there is no aws command on PATH")


def run_aws(gateway, *arguments):
    command = ["aws", "--endpoint-url", gateway.url, *arguments]
    output = subprocess.check_output(command, env=AWS_ENVIRONMENT, timeout=PATIENCE_SECONDS)
    return json.loads(output or "{}")


@needs_aws
def test_the_aws_command_sends_receives_and_deletes(gateway, queue_name, sqs):
    aws = partial(run_aws, gateway, "sqs")
    url = aws("create-queue", "--queue-name", queue_name)["QueueUrl"]
    aws("send-message", "--queue-url", url, "--message-body", "hello")
    [message] = aws("receive-message", "--queue-url", url)["Messages"]
    assert message["Body"] == "hello"
    aws("delete-message", "--queue-url", url, "--receipt-handle", message["ReceiptHandle"])
    assert SqsQueue(sqs, url).counts() == (0, 0, 0)


@contextmanager
def celery_worker(gateway):
    with subprocess.Popen(
        [sys.executable, "-m", celery_app.__name__],
        env=AWS_ENVIRONMENT | {"GATEWAY_URL": gateway.url},
        start_new_session=True,
    ) as worker:
        try:
            yield worker
        finally:
            os.killpg(worker.pid, signal.SIGKILL)


def test_a_celery_worker_outlives_the_master_and_a_node(tmp_path):
    marks = tmp_path / "marks"
    marks.mkdir()
    with (
        local_cluster(tmp_path / "cluster", master_flags=["--dead-after", "1500ms"]) as cluster,
        blizzard.Client(cluster.address) as client,
        Gateway(cluster.address) as gateway,
        celery_worker(gateway) as worker,
        celery_app.make_app(gateway.url) as app,
    ):

        def submit(numbers):
            for number in numbers:
                app.send_task("mark", [str(marks / str(number))])

        def wait_for_marks(count):
            wait_until(lambda: worker.poll() is not None or len(os.listdir(marks)) >= count)
            assert worker.poll() is None

        submit(range(15))
        wait_for_marks(1)
        cluster._processes.kill("master")
        # As long as a poll lasts without a master, which is how the worker's own polls end.
        assert not SqsQueue(sqs_client(gateway.url), "celery").receive(WaitTimeSeconds=0)
        cluster._processes.start("master")
        submit(range(15, 30))
        cluster._processes.kill("node-1")
        submit(range(30, 45))
        wait_for_marks(45)
        assert client.queue("celery").join(PATIENCE_SECONDS)
        assert client.queue("celery").stats()["done"] == 45


def test_without_a_master_a_poll_is_held_and_empty_and_a_send_can_be_retried(tmp_path):
    with blizzard.LocalCluster(tmp_path, nodes=1) as cluster:
        cluster._processes.kill("master")

        async def call(operation, **request):
            async with blizzard.AsyncClient(cluster.address, timeout=0.1) as client:
                body = json.dumps({"QueueUrl": "q", **request}).encode()
                return await perform(
                    Cluster(client),
                    SqsCall(f"AmazonSQS.{operation}", JSON, body, "", "us-east-1", "", ""),
                )

        started = time.monotonic()
        poll = asyncio.run(call("ReceiveMessage", WaitTimeSeconds=1))
        assert (poll.status, poll.body) == (200, b"{}")
        assert time.monotonic() - started > 0.9
        send = asyncio.run(call("SendMessage", MessageBody="x"))
        assert send.status == 503
        assert send.headers["x-amzn-query-error"] == "ServiceUnavailable;Receiver"
