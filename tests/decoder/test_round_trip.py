"""Random items come back unchanged from boto3's serializer and the decoder."""

import base64
import json
from decimal import Decimal

from boto3.dynamodb.types import TypeSerializer
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from blizzard.actors.decoder.config.loading import load_config

from .samples import parse_exactly, record

CONFIG = load_config(None)
NUMBERS = st.builds(
    lambda digits, exponent: Decimal(f"{digits}E{exponent}"),
    st.integers(-(10**38) + 1, 10**38 - 1),
    st.integers(-128, 88),
)
SCALARS = [st.text(), NUMBERS, st.binary()]
VALUES = st.recursive(
    st.one_of(st.none(), st.booleans(), *SCALARS, *(st.sets(each, min_size=1) for each in SCALARS)),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=8,
)
NAMES = st.text(min_size=1).filter(lambda name: name not in ("id", "_time", "_deleted"))


def plain(value):
    """What a row holds for a Python value."""
    if isinstance(value, dict):
        return {name: plain(member) for name, member in value.items()}
    if isinstance(value, list | set):
        return [plain(member) for member in value]
    return base64.b64encode(value).decode() if isinstance(value, bytes) else value


@seed(1)
@settings(max_examples=100, deadline=None, database=None)
@given(st.dictionaries(NAMES, VALUES, max_size=5), st.booleans(), st.booleans())
def test_item_survives_the_round_trip(item, through_kinesis, removed):
    def binary(value):
        return plain(base64.b64encode(value) if through_kinesis else value)

    message = record(
        event="REMOVE" if removed else "INSERT", image=TypeSerializer().serialize(item)["M"]
    )
    if through_kinesis:
        message["recordFormat"] = "application/json"
    [change] = CONFIG.decode(json.dumps(message, default=binary).encode())
    row = parse_exactly(CONFIG.encode(change)[0])
    assert row == plain(item) | {"id": "a", "_time": None, "_deleted": removed}
