"""The gateway as a child of `blizzard up`."""

import os
import signal
import socket
import subprocess

from support import BLIZZARD, ENVIRONMENT, PATIENCE_SECONDS, is_running, run_blizzard, wait_until

from tests.gateway.calls import fetch


def test_up_runs_a_gateway_and_restarts_it_on_the_same_port_with_the_same_options(tmp_path):
    command = [*BLIZZARD, "up", "--dir", tmp_path, "--nodes", "1", "--listen", "127.0.0.1:0"]
    assert run_blizzard("keys", "init", "--dir", tmp_path / "keys").returncode == 0
    command += ["--allow-host", "queues.example", "--key-file", tmp_path / "keys/member.key"]
    with subprocess.Popen(command, env=ENVIRONMENT, stdout=subprocess.PIPE, text=True) as up:

        def gateway_pid():
            find = ["pgrep", "-P", str(up.pid), "-f", "blizzard gateway"]
            return int(subprocess.check_output(find))

        def masters():
            try:
                return fetch(url, "/api/status", headers={"Host": "queues.example"}).json["masters"]
            except ConnectionError:
                return None

        try:
            address, url = up.stdout.readline().strip(), up.stdout.readline().strip()
            assert wait_until(masters)[0]["address"] == address
            os.kill(first := gateway_pid(), signal.SIGKILL)
            wait_until(lambda: not is_running(first))
            assert wait_until(masters)[0]["address"] == address
            second = gateway_pid()
        finally:
            up.terminate()
        assert up.wait(PATIENCE_SECONDS) == 0
    assert not is_running(second)


def test_up_says_what_to_do_when_the_gateways_port_is_taken(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        result = run_blizzard(
            "up", "--dir", tmp_path, "--nodes", 1, "--listen", "127.0.0.1:0", "--gateway", address
        )
    assert (result.returncode, result.stdout) == (1, b"")
    assert f"gateway could not start: cannot listen on {address}" in result.stderr.decode()
    assert b"--no-gateway" in result.stderr
