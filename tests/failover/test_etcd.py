"""The registry against a real etcd, and the flags that name one."""

import ssl
from contextlib import closing

import pytest
from cryptography.x509.oid import ExtendedKeyUsageOID

from blizzard.actors.master.failover.etcd import Etcd, EtcdSettings
from blizzard.actors.master.failover.group_record import View
from tests.harness.certificates import write_certificate, write_signed
from tests.harness.etcd import EtcdServer
from tests.harness.group import NODES, Group
from tests.harness.ports import free_port
from tests.harness.processes import call_blizzard, wait_until

SERVER_AUTH, CLIENT_AUTH = ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH


def test_a_swap_needs_the_old_value_and_a_lease_runs_out(etcd):
    one, other, apart = (Etcd(EtcdSettings(etcd.url, group)) for group in ("a", "a", "ab"))
    with closing(one), closing(other), closing(apart):
        assert one.swap(b"", b"first") == View(b"first", True)
        assert other.swap(b"", b"rival").text == b"first"
        assert other.swap(b"stale", b"rival").text == b"first"
        assert apart.read() == View(b"", False)
        wait_until(lambda: not other.read().is_led)
        assert one.renew() == View(b"first", False)
        assert one.swap(b"first", b"second") == View(b"second", True)


def test_the_next_url_is_tried_after_a_failure(etcd):
    urls = f"http://127.0.0.1:{free_port()}, {etcd.url}"
    with closing(Etcd(EtcdSettings(urls))) as registry:
        with pytest.raises(OSError, match="refused"):
            registry.read()
        assert registry.read() == View(b"", False)


def test_a_group_with_keys_fails_over_on_an_etcd_with_tls(tmp_path, etcd_server):
    cert, key = map(str, write_certificate(tmp_path / "etcd-tls"))
    server_flags = "--cert-file", cert, "--key-file", key, "--trusted-ca-file", cert
    etcd = etcd_server("https", (*server_flags, "--client-cert-auth"))
    with pytest.raises(OSError, match=r"CERTIFICATE_VERIFY_FAILED.*give --etcd-ca"):
        Etcd(EtcdSettings(etcd.url)).read()
    keys = tmp_path / "keys"
    assert call_blizzard("keys", "init", "--dir", keys).returncode == 0
    tls = ["--etcd", etcd.url, "--etcd-ca", cert, "--etcd-cert", cert, "--etcd-key", key]
    member = ["--key-file", str(keys / "member.key")]
    with closing(Group(tmp_path, tls, 2, member, keys / "admin.key", NODES[:1])) as group:
        group.start(*group.masters, *group.nodes)
        leader = group.settle()
        group.children[leader].process.terminate()
        assert group.settle(masters=1) != leader

        group.children[leader].process.wait(30)
        member.clear()
        group.start(leader)
        wait_until(lambda: "refused by another master" in group.log(leader))


@pytest.mark.usefixtures("etcd_server")
def test_a_master_says_that_etcd_came_up_with_its_gateway_off(tmp_path, request):
    etcd = EtcdServer(tmp_path)
    request.addfinalizer(etcd.kill)
    etcd.use_config_file()
    with closing(Group(tmp_path, ["--etcd", etcd.url], masters=1)) as group:
        group.start("master-1")
        wait_until(lambda: "Connection refused" in group.log("master-1"))
        etcd.start()
        wait_until(lambda: "add `enable-grpc-gateway: true`" in group.log("master-1"))


def start_with_tls(etcd_server, directory, usages, key_usage=True):
    """Returns the settings of a client with a good certificate."""
    files = write_signed(directory, {"server": usages, "client": [CLIENT_AUTH]}, key_usage)
    (authority, _), (cert, key) = files["authority"], files["server"]
    flags = "--cert-file", cert, "--key-file", key, "--trusted-ca-file", authority
    etcd = etcd_server("https", (*map(str, flags), "--client-cert-auth"))
    return EtcdSettings(etcd.url, "group", authority, *files["client"])


def test_a_certificate_that_etcds_own_gateway_cannot_use_is_named(tmp_path, etcd_server):
    settings = start_with_tls(etcd_server, tmp_path, [SERVER_AUTH])
    with closing(Etcd(settings)) as registry, pytest.raises(OSError, match="with clientAuth as"):
        registry.read()


def test_an_authority_that_fails_only_strict_checks_is_named(tmp_path, etcd_server):
    settings = start_with_tls(etcd_server, tmp_path, [SERVER_AUTH, CLIENT_AUTH], key_usage=False)
    with closing(Etcd(settings)) as registry:
        if ssl.create_default_context().verify_flags & ssl.VERIFY_X509_STRICT:
            with pytest.raises(OSError, match=r"key usage.*check certificates strictly"):
                registry.read()
        else:
            assert registry.read() == View(b"", False)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--etcd", "127.0.0.1:2379"], "not an etcd URL"),
        (["--etcd", "http://127.0.0.1:port"], "not an etcd URL"),
        (["--etcd", "http://127.0.0.1:1", "--group", "a/b"], "not a group name"),
        (["--etcd", "http://127.0.0.1:1", "--etcd-ca", "ca.pem"], "write https://"),
        (["--etcd", "https://127.0.0.1:1", "--etcd-ca", "missing.pem"], "PEM file"),
        (["--etcd", "https://127.0.0.1:1", "--etcd-key", "key.pem"], "--etcd-cert too"),
        (["--group", "orders"], "need --etcd"),
    ],
)
def test_bad_flags_are_refused_before_the_directory_is_made(tmp_path, flags, cause):
    result = call_blizzard("master", "--dir", tmp_path / "master", *flags)
    assert result.returncode == 1
    assert cause in result.stderr.decode()
    assert b"Traceback" not in result.stderr
    assert not (tmp_path / "master").exists()
