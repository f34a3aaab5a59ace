import pytest

from .processes import CURRENT
from .stored import copy_keys


@pytest.fixture(scope="module")
def cluster_with_keys(tmp_path_factory):
    """Today's servers under the release's keys. Gives the address and the directory of keys."""
    directory = tmp_path_factory.mktemp("with-keys")
    keys = copy_keys(directory / "keys")
    flags = "--no-gateway", "--key-file", keys / "member.key"
    with CURRENT.up(directory / "cluster", *flags) as (address, _):
        yield address, keys
