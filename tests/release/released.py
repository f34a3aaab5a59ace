"""Finding the released code, for tests that run it beside today's."""

import functools
import os
from pathlib import Path

import pytest

from .processes import Checkout

COMMIT = "e868aab"
VARIABLE = "BLIZZARD_RELEASE"

needs_release = pytest.mark.skipif(
    not os.environ.get(VARIABLE), reason=f"${VARIABLE} does not name a checkout of {COMMIT}"
)


@functools.cache
def released():
    """The checkout that the variable names. Mark the test `needs_release`."""
    checkout = Checkout(Path(os.environ[VARIABLE]).resolve())
    # An installed copy would stand in for a wrong path, and every test would pass.
    imported = checkout.python("-c", "import blizzard; print(blizzard.__file__)").strip()
    assert Path(imported).is_relative_to(checkout.root), f"${VARIABLE} has no blizzard package"
    return checkout
