"""Fixtures for tests that run decoders."""

from contextlib import closing

import pytest

from .running import Decoders


@pytest.fixture
def decoders(tmp_path):
    with closing(Decoders(tmp_path)) as decoders:
        yield decoders
