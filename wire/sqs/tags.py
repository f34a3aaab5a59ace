"""A queue's or topic's tags. They are one entry of its metadata, so their limit holds in a race."""

import msgspec

from blizzard.wire.sqs import limits
from blizzard.wire.sqs.errors import invalid

TAGS_KEY = "sqs.tags"


def decode_tags(metadata: dict[str, str]) -> dict[str, str]:
    try:
        return msgspec.json.decode(metadata.get(TAGS_KEY, "{}"), type=dict[str, str])
    except ValueError:
        return {}


def encode_tags(tags: dict[str, str]) -> str:
    if len(tags) > limits.TAGS_MAX:
        raise invalid(f"There would be {len(tags)} tags, and the limit is {limits.TAGS_MAX}.")
    for key, value in tags.items():
        if not 1 <= len(key) <= limits.TAG_KEY_LENGTH_MAX or key.lower().startswith("aws:"):
            raise invalid(
                f"A tag's key is 1 to {limits.TAG_KEY_LENGTH_MAX} characters, "
                "and does not start with aws:."
            )
        if len(value) > limits.TAG_VALUE_LENGTH_MAX:
            raise invalid(f"A tag's value is at most {limits.TAG_VALUE_LENGTH_MAX} characters.")
    return msgspec.json.encode(tags).decode()
