"""One cluster with every record type and message state, saved as logs and as checkpoints."""

# isort: skip_file
import shutil
import subprocess
import sys
import time
from contextlib import closing
from datetime import UTC, datetime

import blizzard
from blizzard.supervisor import Supervisor

from ..gateway_calls import Gateway
from ..processes import wait_until
from ..survey import describe_message, survey_queues, survey_sqs, survey_tracking
from . import logs
from .disguise import disguised
from .saving import save_archive, save_manifest
from .scenario import Scenario

# The queue clock never goes back. So a master takes these directories up at the moment that they
# were left, and nothing in them ages before this date.
_WRITTEN_AT = datetime(2200, 1, 1, tzinfo=UTC).timestamp()
_NODES = ("node-1", "node-2")


def make(scratch):
    directory = scratch / "cluster"
    with disguised(_WRITTEN_AT - time.time(), checkpoints=False):
        _begin_with_a_recovery(directory)
        manifest = _fill(directory)
    save_archive("cluster-log", directory, "*/*")
    manifest["deliveries"] = _deliveries(
        shutil.copytree(directory, scratch / "copy"), manifest["queues"]
    )
    save_manifest("cluster", manifest)

    logs.assert_master_logged_everything(directory / "master")
    logs.checkpoint(directory / "master", "master")
    for node in _NODES:
        logs.assert_node_logged_everything(directory / node)
        logs.checkpoint(directory / node, "node")
    save_archive("cluster-checkpoint", directory, "*/*")


def _begin_with_a_recovery(directory):
    with blizzard.LocalCluster(directory) as cluster, blizzard.Client(cluster.address) as client:
        queue = client.create_queue("salvaged")
        queue.enqueue_many([b"from before the recovery", b"in the same batch"])
        queue.enqueue(b"with options", key="k", dedup_id="salvaged", headers={"a": "b"})
    shutil.rmtree(directory / "master")
    _run("recover", "--dir", directory / "master", *directory.glob("node-?"))


def _fill(directory):
    with closing(Supervisor(directory, "tcp://127.0.0.1:0")) as processes:
        processes.start_cluster(3)
        gateway = Gateway(processes.start_gateway("127.0.0.1:0"))
        with blizzard.Client(processes.address) as client:
            scenario = Scenario(processes.address, client, gateway)
            scenario.play()
            # Two nodes remain, and each has every batch.
            _run("retire", _address(directory / "node-3"), "--master", processes.address)
            wait_until(lambda: processes.is_retired("node-3"))
            # So that the master's history has more than one run.
            processes.kill("master")
            processes.start("master")
            wait_until(lambda: all(node["state"] == "up" for node in client.status()["nodes"]))
            scenario.check()
            manifest = _survey(client, gateway, scenario)
            with scenario.unfinished_business() as (orphan, move):
                manifest["orphan"] = survey_tracking(client, [orphan])[orphan]
                manifest["running move"] = move
                client.close()
                processes.close()
    return manifest


def _survey(client, gateway, scenario):
    status = client.status()
    names = [queue["name"] for queue in status["queues"]]
    return {
        "master": status["masters"][0]["id"],
        "nodes": sorted(node["id"] for node in status["nodes"]),
        "queues": survey_queues(client, [name + end for name in names for end in ("", ".dead")]),
        "tracking": survey_tracking(client, scenario.states),
        "receipts": {each: describe_message(client.message(each)) for each in scenario.receipts},
        "dedup ids": scenario.dedup_ids,
        "sqs": survey_sqs(gateway, scenario.sqs_queues),
        "sqs receive": scenario.sqs_receive,
    }


def _deliveries(directory, names):
    """The ids that each queue hands out, if each message is acknowledged in turn."""
    deliveries = {name: [] for name in names}
    with blizzard.LocalCluster(directory, 2) as cluster, blizzard.Client(cluster.address) as client:
        for name, ids in deliveries.items():
            while message := client.queue(name).dequeue(wait=0.1):
                ids.append(message.id)
                message.ack()
    return deliveries


def _address(directory):
    return (directory / "address").read_text()


def _run(*arguments):
    """In this process's environment, which carries the disguise."""
    subprocess.run([sys.executable, "-m", "blizzard", *arguments], check=True, capture_output=True)
