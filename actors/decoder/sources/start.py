"""Where a reader with no saved position begins: Pinot's `auto.offset.reset`."""

import math
import re
import time
from datetime import datetime

from blizzard.actors.decoder.errors import BadConfig

# A start is a time in epoch seconds, or one of these.
OLDEST = 0.0
NEWEST = math.inf

RESET_KEY = "consumer.prop.auto.offset.reset"
_WORDS = {"smallest": OLDEST, "earliest": OLDEST, "largest": NEWEST, "latest": NEWEST}
_PERIOD = re.compile(r"(?:(\d{1,9})d)?(?:(\d{1,9})h)?(?:(\d{1,9})m)?(?:(\d{1,9})s)?")
_SECONDS_PER_UNIT = (86400, 3600, 60, 1)


def parse_start(text: str) -> float:
    word = text.strip().lower()
    if word in _WORDS:
        return _WORDS[word]
    if word and (period := _PERIOD.fullmatch(word)):
        parts = zip(period.groups("0"), _SECONDS_PER_UNIT, strict=True)
        return max(OLDEST, time.time() - sum(int(count) * unit for count, unit in parts))
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        moment = None
    if moment is None or moment.tzinfo is None:
        raise BadConfig(
            f'"{RESET_KEY}" is "{text}"; write smallest, largest, a period such as 4h30m, or a '
            "time such as 2024-05-01T12:00:00Z"
        )
    return max(OLDEST, moment.timestamp())
