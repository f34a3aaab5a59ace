"""The snapshot of the public interface."""

# isort: skip_file
import blizzard
from blizzard.actors.gateway.sqs.operations import OPERATIONS

from .. import interface
from ..gateway_calls import Gateway
from ..processes import CURRENT
from .saving import save_manifest


def make(scratch):
    with CURRENT.up(scratch) as (address, url), blizzard.Client(address) as client:
        snapshot = {
            "package": interface.describe_package(),
            "command": interface.describe_command(),
            "launchers": interface.describe_launchers(),
            "answers": interface.describe_answers(client),
            "gateway": interface.describe_gateway(Gateway(url), OPERATIONS),
        }
    assert all(snapshot["gateway"]["sqs"].values())
    save_manifest("interface", snapshot)
