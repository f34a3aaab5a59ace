"""Bad input ends a command with one line that names the cause."""

import re
import socket

import pytest

from blizzard import Client
from blizzard.actors.decoder.errors import BadConfig
from blizzard.actors.decoder.kafka_settings import read_properties
from blizzard.cli import main, status
from blizzard.wire.limits import MESSAGE_BYTES_MAX
from tests.harness.forking import run_forked
from tests.harness.processes import ROOT, drain

FREE_PORT = "127.0.0.1:0"


@pytest.fixture
def refusal(shared_cluster):
    """Runs a command that must fail, and returns its one line."""

    def run(*arguments, **options):
        environment = {"BLIZZARD_MASTER": shared_cluster.address}
        result = run_forked(*arguments, env=environment, **options)
        assert (result.returncode, result.stdout) == (1, b"")
        [line] = result.stderr.decode().splitlines()
        assert line.startswith("blizzard: ")
        return line

    return run


def test_a_message_over_the_limit(refusal, shared_client, queue_name):
    queue = shared_client.create_queue(queue_name)
    largest = b"x" * MESSAGE_BYTES_MAX
    line = refusal("enqueue", queue_name, input=b"%s\r\n%sx\nlater\n" % (largest, largest))
    assert re.search(r"line 2: .*16 MiB.*enqueued 1 message before that", line)
    assert drain(queue) == [largest]


def test_a_bad_queue_name(refusal):
    assert re.search(r"no spaces.*letters", refusal("queue", "create", "no spaces"))


def test_a_missing_queue(refusal, queue_name):
    assert queue_name in refusal("enqueue", queue_name, input=b"a\n")


def test_a_missing_file_stops_the_command_before_anything_is_sent(
    refusal, shared_client, queue_name, tmp_path
):
    queue = shared_client.create_queue(queue_name)
    (tmp_path / "good").write_text("a\n")
    line = refusal("enqueue", queue_name, tmp_path / "good", tmp_path / "typo")
    assert line.endswith("typo: No such file or directory")
    assert drain(queue) == []


def test_utf_16_lines(refusal, shared_client, queue_name):
    queue = shared_client.create_queue(queue_name)
    line = refusal("enqueue", queue_name, input="a\r\nb\r\n".encode("utf-16"))
    assert line.endswith("standard input is UTF-16 text; save it as UTF-8")
    assert drain(queue) == []


def test_a_table_in_a_missing_directory(refusal, tmp_path):
    config, table = ROOT / "examples" / "decoder.json", tmp_path / "typo" / "shop.db"
    line = refusal("decoder", "--config", config, "--sqlite", table)
    assert line.endswith(f"there is no directory {table.parent}; make it first")


def test_a_slip_in_a_config_is_found_by_its_line(refusal, tmp_path):
    (tmp_path / "stream.json").write_text('{\r\n"é": "ééé",\r\n"a": x\r\n}', encoding="utf-8-sig")
    line = refusal("decode", "--config", tmp_path / "stream.json", input=b"")
    assert re.search(r"stream\.json: not a valid JSON.*\(line 3\)", line)


def test_malformed_json(refusal, shared_client, queue_name, tmp_path):
    shared_client.create_queue(queue_name)
    (tmp_path / "cut.json").write_text('{"Records": [{"eventName": ')
    line = refusal("enqueue", queue_name, "--format", "dynamodb", tmp_path / "cut.json")
    assert re.search(r"cut\.json.*JSON", line)


def test_an_unreachable_master(monkeypatch):
    # In this process, so that the client can give up sooner than its default half minute.
    monkeypatch.setattr(status, "Client", lambda address, key_file: Client(address, timeout=0.2))
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{not_listening.getsockname()[1]}"
        monkeypatch.setattr("sys.argv", ["blizzard", "status", "--master", address])
        with pytest.raises(SystemExit, match=f"blizzard: .*master.*{address}"):
            main()


def test_a_bad_address(refusal):
    assert "nonsense" in refusal("status", "--master", "nonsense")


def test_a_port_in_use(refusal, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        line = refusal("master", "--dir", tmp_path, "--listen", f"127.0.0.1:{port}")
    assert re.search(f"{port}.*in use", line)


def test_a_locked_directory(refusal, shared_cluster):
    line = refusal("node", "--dir", shared_cluster._processes.directory / "node-1")
    assert re.search(r"node-1.*(in use|locked)", line)


def test_a_foreign_directory_is_left_untouched(refusal, tmp_path):
    (tmp_path / "thesis.txt").write_text("years of work")
    assert str(tmp_path) in refusal("master", "--dir", tmp_path, "--listen", FREE_PORT)
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.txt"]


def test_a_huge_file_of_settings_is_refused_unread(refusal, tmp_path):
    huge = tmp_path / "huge"
    with huge.open("wb") as file:
        file.truncate(2 << 30)
    for option in ("--config", "--schema"):
        assert re.search(r"huge.*over 16 MiB", refusal("decode", option, huge))
    with pytest.raises(BadConfig, match="over 16 MiB"):
        read_properties(huge)
