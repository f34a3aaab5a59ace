"""A gateway with --uuid-ids and --encrypted-disks."""

import json
from uuid import UUID

import pytest

import blizzard
from tests.gateway.calls import fetch, sqs_client
from tests.gateway.running import Gateway
from tests.harness.forking import run_forked
from tests.sqs.queues import INVALID, refused


@pytest.fixture(scope="module")
def flagged(shared_cluster):
    with Gateway(shared_cluster.address, "--uuid-ids", "--encrypted-disks") as gateway:
        yield gateway


def test_a_message_has_one_uuid_which_names_it_everywhere(
    flagged, standard, shared_cluster, shared_client
):
    def command(*words):
        ended = run_forked(*words, "--master", shared_cluster.address)
        assert ended.returncode == 0, ended.stderr
        return ended.stdout

    queue = standard.through(sqs_client(flagged.url))
    id = queue.send()["MessageId"]
    assert (str(UUID(id)), UUID(id).version) == (id, 8)
    [plain] = standard.receive(VisibilityTimeout=0)
    assert queue.receive()[0]["MessageId"] == id != plain["MessageId"]
    assert shared_client.track(id.upper()).id == plain["MessageId"]
    assert fetch(flagged.url, f"/api/message?id={id}").json["state"] == "leased"
    command("revoke", id)
    assert shared_client.cancel(id)
    assert json.loads(command("track", id, "--json"))["state"] == "cancelled"
    others = [each["MessageId"] for each in queue.send_all("ab")["Successful"]]
    assert len({UUID(each) for each in (id, *others)}) == 3
    for stranger in ("ffffffff-ffff-8fff-8fff-ffffffffffff", str(UUID(int=0, version=4))):
        with pytest.raises(blizzard.MessageNotFound):
            shared_client.track(stranger)


def test_on_encrypted_disks_a_queue_has_one_kind_of_encryption(flagged, standard):
    queue = standard.through(sqs_client(flagged.url))

    def after(**attributes):
        queue.set_queue_attributes(Attributes=attributes)
        queue.sqs.create_queue(QueueName=queue.name, Attributes=attributes)
        names = ["SqsManagedSseEnabled", "KmsMasterKeyId", "KmsDataKeyReusePeriodSeconds"]
        return list(map(queue.attributes().get, names))

    assert after(SqsManagedSseEnabled="true") == ["true", None, None]
    assert after(KmsMasterKeyId="alias/a") == ["false", "alias/a", "300"]
    assert after(KmsDataKeyReusePeriodSeconds="60") == ["false", "alias/a", "60"]
    assert after(SqsManagedSseEnabled="true") == ["true", None, None]
    with refused(INVALID, "not both"):
        after(SqsManagedSseEnabled="true", KmsMasterKeyId="alias/a")
