import shutil
from contextlib import closing

import pytest

from tests.harness.etcd import EtcdServer
from tests.harness.group import NODES, Group


@pytest.fixture
def etcd_server(tmp_path):
    """Makes servers, and kills them at the end."""
    if shutil.which("etcd") is None:
        pytest.skip("no etcd is on PATH")
    servers = []

    def start(*arguments):
        servers.append(EtcdServer(tmp_path, *arguments))
        servers[-1].start()
        return servers[-1]

    yield start
    for server in servers:
        server.kill()


@pytest.fixture
def etcd(etcd_server):
    return etcd_server()


@pytest.fixture
def group(tmp_path, etcd):
    """Three masters and three nodes, not yet started."""
    with closing(Group(tmp_path, ["--etcd", etcd.url])) as group:
        yield group


@pytest.fixture
def pair(tmp_path, etcd):
    """The least that can fail over and keep two copies: two masters and two nodes."""
    with closing(Group(tmp_path, ["--etcd", etcd.url], 2, nodes=NODES[:2])) as group:
        yield group
