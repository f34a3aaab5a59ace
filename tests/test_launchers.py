"""bin/python in a copy of the checkout, with pins that name wheels on disk."""

import os
import shutil
import signal
import subprocess
import zipfile

import pytest

from tests.harness.processes import PATIENCE_SECONDS, ROOT, wait_until

PROGRAM = "import sys, pinned, in_checkout; print(pinned.VERSION, sys.stdin.read(), sys.argv[1])"


@pytest.fixture
def checkout(tmp_path):
    root = tmp_path / "a checkout"
    shutil.copytree(ROOT / "bin", root / "bin")
    (root / "in_checkout.py").touch()
    pin(root, version=1)
    return root


def pin(checkout, version):
    wheel_path = checkout / f"pinned-{version}-py3-none-any.whl"
    info = f"pinned-{version}.dist-info"
    with zipfile.ZipFile(wheel_path, "w") as wheel:
        wheel.writestr("pinned.py", f"VERSION = {version}")
        wheel.writestr(
            f"{info}/METADATA", f"Metadata-Version: 2.1\nName: pinned\nVersion: {version}"
        )
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        wheel.writestr(f"{info}/RECORD", "")
    (checkout / "requirements.txt").write_text(f"--no-index\n{wheel_path.as_uri()}\n")


def launch(launcher, **options):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    return subprocess.Popen(
        [launcher, "-c", PROGRAM, "an argument"], cwd="/", text=True, **pipes, **options
    )


def finish(process):
    return process.communicate("input", timeout=PATIENCE_SECONDS)


def test_the_venv_is_made_once_for_each_set_of_pins(checkout, tmp_path):
    launcher = checkout / "bin/python"
    interrupted = launch(launcher, start_new_session=True)
    wait_until((checkout / ".venv/bin/python").exists)
    os.killpg(interrupted.pid, signal.SIGKILL)
    finish(interrupted)

    together = [finish(process) for process in [launch(launcher) for _ in range(4)]]
    assert [output for output, _ in together] == ["1 input an argument\n"] * 4
    assert sum("making" in log for _, log in together) == 1

    (tmp_path / "link").symlink_to(launcher)
    assert finish(launch(tmp_path / "link")) == ("1 input an argument\n", "")

    pin(checkout, version=2)
    assert finish(launch(launcher))[0] == "2 input an argument\n"


def test_a_machine_without_python_is_told_what_to_install(checkout, tmp_path):
    tools = tmp_path / "tools"
    tools.mkdir()
    for name in ("dirname", "readlink", "cmp"):
        (tools / name).symlink_to(shutil.which(name))
    process = launch(checkout / "bin/python", env={"PATH": str(tools)})
    assert "no Python 3.11 or later" in finish(process)[1]
    assert process.returncode == 1


@pytest.mark.parametrize("name", ["master", "node", "decoder", "gateway"])
def test_a_launcher_runs_the_subcommand_of_its_name(checkout, name):
    (checkout / "bin/python").write_text('#!/bin/sh\nprintf "%s\\n" "$@"\n')
    output = subprocess.check_output([checkout / "bin" / name, "--dir", "a b"], text=True)
    assert output.splitlines()[-5:] == ["-m", "blizzard", name, "--dir", "a b"]
