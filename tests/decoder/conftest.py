"""Fixtures for tests that run decoders."""

from contextlib import closing

import pytest

from tests.harness.postgres import PostgresServer, why_unavailable

from .running import Decoders


@pytest.fixture
def decoders(tmp_path):
    with closing(Decoders(tmp_path)) as decoders:
        yield decoders


@pytest.fixture(scope="session")
def postgres():
    if reason := why_unavailable():
        pytest.skip(reason)
    with PostgresServer() as server:
        yield server


@pytest.fixture
def url(postgres):
    return postgres.new_schema()
