"""Two masters of a group, their nodes, and their record in etcd.

It is made by the real clock and checkpoints as usual, so it opens as after a long downtime.
"""

# isort: skip_file
import json
from contextlib import ExitStack, closing

import blizzard
from blizzard.actors.master.group.etcd import Etcd, EtcdSettings
from tests.failover.etcd import EtcdServer
from tests.failover.group import Group

from ..survey import survey_queues, survey_tracking
from .disguise import disguised
from .saving import save_archive, save_manifest


def make(scratch):
    etcd, directory = EtcdServer(scratch), scratch / "group"
    directory.mkdir()
    with disguised(), ExitStack() as running:
        running.callback(etcd.kill)
        etcd.start()
        group = running.enter_context(closing(Group(directory, ["--etcd", etcd.url], masters=2)))
        group.start_all()
        with blizzard.Client(group.address) as client:
            queue = client.create_queue("orders")
            ids = [queue.enqueue(f"order {number}", key="shop") for number in range(3)]
            queue.dequeue().reject("no such item")
            manifest = {
                "queues": survey_queues(client, ["orders", "orders.dead"]),
                "tracking": survey_tracking(client, ids),
            }
        group.close()
        with closing(Etcd(EtcdSettings(etcd.url))) as registry:
            record = registry.read().text.decode()
    assert len(json.loads(record)["in_sync"]) == 2
    save_archive("group", directory, "*/*")
    save_manifest("group", {"record": record, "masters": group.masters, **manifest})
