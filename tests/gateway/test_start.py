"""Starting a gateway: its file of keys, TLS, and addresses that others can reach."""

import shutil
import subprocess

import pytest

from blizzard import CannotStart, InvalidArgument
from blizzard.actors.gateway.access.keys import AccessKey, read_keys
from blizzard.actors.gateway.http.listener import load_tls, parse_listen
from tests.gateway.calls import KEY, SECRET, fetch, sqs_client
from tests.gateway.running import Gateway
from tests.harness.certificates import write_certificate
from tests.harness.processes import BLIZZARD, ENVIRONMENT, PATIENCE_SECONDS

NO_NETWORK = ["unshare", "--map-root-user", "--net"]
LINE = f"{KEY}:{SECRET}"


def write_keys(directory, content, mode=0o600):
    path = directory / "keys"
    path.write_bytes(content)
    path.chmod(mode)
    return path


@pytest.mark.parametrize(
    "text",
    [LINE, f"\ufeff{LINE}\r\n", f"# Café\r{LINE}\r", f"\n  {KEY} :\t{SECRET}\xa0 \n\n"],
)
def test_keys_read_the_same_however_they_were_saved(tmp_path, text):
    assert read_keys(write_keys(tmp_path, text.encode())) == {KEY: AccessKey(SECRET)}


@pytest.mark.parametrize(
    ("content", "mode", "complaint"),
    [
        (LINE.encode(), 0o640, "chmod 600"),
        (LINE.encode("utf-16"), 0o600, "save it as UTF-8"),
        (b"# none yet\n", 0o600, "holds no keys"),
        (f"{LINE}\n{LINE}".encode(), 0o600, "line 2: worker-1 is listed twice"),
        (f"\n{LINE} # mine".encode(), 0o600, "line 2: expected ID:SECRET"),
        (f"{LINE} topics=a".encode(), 0o600, "line 1: a limit is queues="),
        (f"{LINE} queues=".encode(), 0o600, "line 1: a limit is queues="),
        (f"{LINE} queues=a, b".encode(), 0o600, "line 1: expected ID:SECRET"),
        (f"{LINE} readonly".encode(), 0o600, "or read-only"),
        (f"{LINE} read-only=no".encode(), 0o600, "line 1: a limit is queues="),
        (f"{LINE} queues=a,read-only".encode(), 0o600, "put a space before read-only"),
        (b"admin:admin", 0o600, "line 1: the secret is shorter"),
    ],
)
def test_a_bad_file_of_keys_is_explained_without_its_secrets(tmp_path, content, mode, complaint):
    with pytest.raises(CannotStart, match=complaint) as caught:
        read_keys(write_keys(tmp_path, content, mode))
    assert SECRET not in str(caught.value)


def test_boto3_works_over_tls_and_plain_http_is_dropped(shared_cluster, queue, keys_file, tmp_path):
    certificate, key = write_certificate(tmp_path / "tls")
    flags = ["--access-keys", keys_file, "--tls-cert", certificate, "--tls-key", key]
    with Gateway(shared_cluster.address, *flags) as gateway:
        with pytest.raises(ConnectionError):
            fetch(gateway.url, "/healthz")
        sqs = sqs_client(gateway.url, KEY, SECRET, verify=str(certificate))
        assert gateway.url.startswith("https://")
        assert f"{gateway.url}/123456789012/{queue.name}" in sqs.list_queues()["QueueUrls"]


def test_files_that_will_not_do_for_tls_are_explained(tmp_path):
    certificate, locked_key = write_certificate(tmp_path / "locked", b"passphrase")
    with pytest.raises(CannotStart, match="has a passphrase"):
        load_tls(certificate, locked_key)
    for key in (None, write_certificate(tmp_path / "other")[1]):
        with pytest.raises(CannotStart, match="its PEM private key"):
            load_tls(certificate, key)
    with pytest.raises(FileNotFoundError, match=r"missing\.key"):
        load_tls(certificate, tmp_path / "missing.key")


@pytest.mark.parametrize("text", ["9324", "127.0.0.1", "http://127.0.0.1:9324", "localhost:99999"])
def test_a_bad_address_is_explained(text):
    with pytest.raises(InvalidArgument, match=r"write it like 127\.0\.0\.1:9324"):
        parse_listen(text)


def test_beyond_loopback_it_needs_keys_or_to_be_told_insecure(keys_file):
    if not shutil.which("unshare") or subprocess.run([*NO_NETWORK, "true"]).returncode:
        pytest.skip("listening beyond loopback needs a network namespace, and unshare makes none")
    command = [*NO_NETWORK, *BLIZZARD, "gateway", "--listen", "0.0.0.0:0"]
    refused = subprocess.run(
        command, env=ENVIRONMENT, capture_output=True, text=True, timeout=PATIENCE_SECONDS
    )
    assert (refused.returncode, refused.stdout) == (1, "")
    assert refused.stderr.startswith("blizzard: other machines could reach 0.0.0.0")
    for flags, warning in [
        (["--insecure"], "anyone who can connect"),
        (["--access-keys", keys_file], "without TLS"),
    ]:
        with Gateway("127.0.0.1:7700", *flags, listen="0.0.0.0:0", wrapper=NO_NETWORK) as gateway:
            assert warning in gateway.log
            assert gateway.stop() == 0
