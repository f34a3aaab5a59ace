"""The gateway as a child of `blizzard up`."""

import os
import signal
import socket
from uuid import UUID

import pytest

from blizzard import Client
from tests.gateway.calls import fetch, sqs_client
from tests.gateway.running import Gateway
from tests.harness.processes import children_of, is_running, run_blizzard, running_up, wait_until


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("up")


@pytest.fixture(scope="module")
def up(home):
    """A cluster with keys. Yields the pid of `up`, the master's address and the gateway's URL."""
    assert run_blizzard("keys", "init", "--dir", home / "keys").returncode == 0
    flags = "--allow-host", "queues.example", "--key-file", home / "keys/member.key"
    with running_up(home, *flags, "--uuid-ids", "--encrypted-disks") as process:
        yield process.pid, process.stdout.readline().strip(), process.stdout.readline().strip()
        last = gateway_pid(process.pid)
    assert not is_running(last)


def gateway_pid(parent):
    [pid] = children_of(parent, "blizzard gateway")
    return pid


def test_up_passes_on_the_flags_that_change_sqs(up, home):
    sqs = sqs_client(up[2])
    url = sqs.create_queue(QueueName="q", Attributes={"SqsManagedSseEnabled": "true"})["QueueUrl"]
    with Client(up[1], key_file=home / "keys/admin.key") as client:
        client.queue("q").configure(tolerate=0)
    assert UUID(sqs.send_message(QueueUrl=url, MessageBody="m")["MessageId"])


def test_up_restarts_its_gateway_on_the_same_port_with_the_same_options(up):
    pid, address, url = up

    def masters():
        try:
            return fetch(url, "/api/status", headers={"Host": "queues.example"}).json["masters"]
        except ConnectionError:
            return None

    assert masters()[0]["address"] == address
    os.kill(first := gateway_pid(pid), signal.SIGKILL)
    wait_until(lambda: not is_running(first))
    assert wait_until(masters)[0]["address"] == address


def test_a_gateway_without_the_clusters_key_says_that_it_is_refused(up):
    with Gateway(up[1]) as keyless:
        status, health = fetch(keyless.url, "/api/status"), fetch(keyless.url, "/healthz")
    assert (status.status, health.status) == (403, 503)
    assert "give the gateway an administrator's --key-file" in status.text
    assert "refuses this gateway" in health.text


def test_up_says_what_to_do_when_the_gateways_port_is_taken(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        result = run_blizzard(
            "up", "--dir", tmp_path, "--nodes", 1, "--listen", "127.0.0.1:0", "--gateway", address
        )
    assert (result.returncode, result.stdout) == (1, b"")
    assert f"gateway could not start: cannot listen on {address}" in result.stderr.decode()
    assert b"--no-gateway" in result.stderr
