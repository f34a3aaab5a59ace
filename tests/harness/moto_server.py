"""A moto server on loopback, with none of the machine's AWS settings."""

import logging
import os
from contextlib import contextmanager
from unittest import mock

from moto.moto_api._internal import moto_api_backend
from moto.server import ThreadedMotoServer

from tests.harness.aws_models import share_models

_running = set()


@contextmanager
def moto_endpoint():
    environment = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
    environment |= {
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "no_proxy": "127.0.0.1",
    }
    share_models()
    logging.getLogger("werkzeug").setLevel(logging.CRITICAL)
    with mock.patch.dict(os.environ, environment, clear=True):
        server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
        server.start()
        _running.add(server)
        try:
            yield f"http://127.0.0.1:{server.get_host_and_port()[1]}"
        finally:
            server.stop()
            _running.remove(server)
            # All of a process's servers share one account, which the next test expects empty.
            if not _running:
                moto_api_backend.reset()
