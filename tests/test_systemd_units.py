"""The units in `examples/systemd`. None of them is started."""

import shlex
import shutil
import subprocess
import sys
from string import Template

import pytest
import typer

from blizzard.cli.app import make_app
from tests.harness.processes import ROOT

UNITS = ROOT / "examples" / "systemd"
PROGRAM = "/opt/blizzard/bin/blizzard"

each_unit = pytest.mark.parametrize("name", ["master", "node", "gateway", "decoder"])


def settings_in(file):
    lines = file.read_text().replace("\\\n", " ").splitlines()
    return dict(line.split("=", 1) for line in lines if "=" in line and not line.startswith("#"))


@each_unit
def test_the_command_line_parses(name):
    line = Template(settings_in(UNITS / f"blizzard-{name}.service")["ExecStart"])
    program, command, *arguments = shlex.split(line.substitute(settings_in(UNITS / "blizzard.env")))
    assert (program, command) == (PROGRAM, name)
    typer.main.get_command(make_app()).commands[command].make_context(command, arguments)


@each_unit
@pytest.mark.skipif(shutil.which("systemd-analyze") is None, reason="systemd is not installed")
def test_systemd_accepts_the_unit(name, tmp_path):
    unit = tmp_path / f"blizzard-{name}.service"
    # It insists on a program that exists.
    unit.write_text((UNITS / unit.name).read_text().replace(PROGRAM, sys.executable))
    result = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    # A misspelt setting is only a warning, and the machine's own units may cause others.
    assert result.returncode == 0 and unit.name not in result.stderr, result.stderr
