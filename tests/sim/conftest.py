from collections.abc import Iterator

import pytest

from tests.harness.simulator.stage import Stage, staged


@pytest.fixture
def stage() -> Iterator[Stage]:
    with staged() as stage:
        yield stage
