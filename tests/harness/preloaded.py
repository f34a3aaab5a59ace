"""What `forking.py` does once, before its first fork. Nothing here may start a thread."""

import gc
from contextlib import redirect_stdout, suppress
from importlib import import_module
from io import StringIO

from blizzard.cli.app import make_app
from tests.harness.aws_models import share_models

_LOADED_LATE = (
    "blizzard.actors.decoder.serve",
    "blizzard.actors.decoder.files",
    "blizzard.actors.decoder.sinks.postgres.sink",
    "blizzard.actors.gateway.serve",
    "blizzard.actors.master.serve",
    "blizzard.actors.node.serve",
    "boto3",
    "tests.harness.forking",
)

for name in _LOADED_LATE:
    import_module(name)
# Typer imports most of what it needs only when it parses.
with suppress(SystemExit), redirect_stdout(StringIO()):
    make_app()(["--version"])
share_models("dynamodb", "dynamodbstreams", "kinesis")
gc.freeze()
