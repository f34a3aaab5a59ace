"""Today's decoder goes on from the table, positions and rejects that the release left."""

import pytest

from .compare import assert_kept
from .stored import manifest, unpack
from .streams import DECODERS


@pytest.mark.parametrize("fixture", DECODERS)
def test_it_repeats_nothing_and_loses_nothing(fixture, tmp_path):
    old = manifest("decoder")
    found = DECODERS[fixture](unpack(fixture, tmp_path), old["before"] + old["after"])
    assert found["rows"] == old[fixture]["rows"]
    assert_kept(old[fixture]["rejects"], found["rejects"])
