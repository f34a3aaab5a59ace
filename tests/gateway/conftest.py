import pytest

from tests.gateway.calls import KEY, SECRET
from tests.gateway.running import Gateway, gateway  # noqa: F401

LIMITS = "queues=mine-*,exact publish=out-* subscribe=in-*"


@pytest.fixture(scope="session")
def keys_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("keys") / "access-keys"
    path.touch(0o600)
    path.write_text(
        f"{KEY}:{SECRET}\nother:{'x' * 16}\nlimited:{SECRET} {LIMITS}\n"
        f"viewer:{SECRET} read-only\nlimited-viewer:{SECRET} read-only {LIMITS}\n"
    )
    return path


@pytest.fixture(scope="session")
def locked_gateway(shared_cluster, keys_file):
    with Gateway(shared_cluster.address, "--access-keys", keys_file) as locked:
        yield locked
