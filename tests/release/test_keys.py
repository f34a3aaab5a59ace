"""Key files that the release made keep their roles."""

import pytest

import blizzard

from .processes import CURRENT, wait_until


def connect(cluster_with_keys, name):
    address, keys = cluster_with_keys
    return blizzard.Client(address, key_file=keys / f"{name}.key")


def test_members_and_the_administrator_are_admitted(cluster_with_keys):
    with connect(cluster_with_keys, "admin") as admin:
        assert [node["state"] for node in admin.status()["nodes"]] == ["up", "up"]


def test_a_client_has_its_queues_and_no_more(cluster_with_keys):
    with connect(cluster_with_keys, "shop") as shop:
        for name in ("orders", "emails"):
            shop.create_queue(name).enqueue(name)
            assert shop.queue(name).dequeue().body == name.encode()
        with pytest.raises(blizzard.NotAllowed):
            shop.create_queue("payroll")
        with pytest.raises(blizzard.NotAllowed):
            shop.status()


def test_a_revoked_key_stays_revoked(cluster_with_keys):
    with pytest.raises(blizzard.NotAllowed), connect(cluster_with_keys, "former") as former:
        former.create_queue("orders")


def test_keys_can_be_added_to_the_old_ones(cluster_with_keys):
    # A member's key is made from the secret in the old one.
    CURRENT.run("keys", "add", "later", "--role", "member", "--dir", cluster_with_keys[1])

    def is_admitted(name):
        try:
            with connect(cluster_with_keys, name) as client:
                return client.status()
        except blizzard.NotAllowed:
            return False

    wait_until(lambda: is_admitted("later"))
    assert is_admitted("admin")
    assert not is_admitted("former")
