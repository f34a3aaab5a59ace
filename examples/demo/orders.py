"""A made-up shop's order history, as the DynamoDB Streams records it would produce."""

import base64
import json
import random
from collections import deque
from collections.abc import Iterator
from typing import Any

Image = dict[str, Any]

_CUSTOMERS = ["Ada", "Björn", "Chiara", "Dmitri", "Eun-ji", "Farah", "O'Neill", "美咲"]
_PRODUCTS = ["anorak", "boots", "gloves", "goggles", "scarf", "shovel", "sledge", "thermos"]
_STATUSES = ["paid", "packed", "shipped", "delivered", "returned"]
_FIRST_SECOND = 1_700_000_000
_CHANGES_PER_SECOND = 500
# Close enough to a power of ten that sequence numbers gain a digit along the way.
_FIRST_SEQUENCE = 10**21 - 100_000
_REPEAT_CHANCE = 0.02
_REMOVE_CHANCE = 0.08


def order_history(change_count: int, order_count: int) -> Iterator[str]:
    """Yield JSON records. A few are late repeats, as a retrying stream reader would send."""
    rng = random.Random(0)
    orders: dict[int, Image] = {}
    recent: deque[str] = deque(maxlen=order_count)
    sequence = _FIRST_SEQUENCE
    for index in range(change_count):
        if recent and rng.random() < _REPEAT_CHANCE:
            yield rng.choice(recent)
            continue
        number = rng.randrange(order_count)
        event_name, images = _change_order(orders, number, rng)
        sequence += rng.randrange(1, 100)
        body = {
            "ApproximateCreationDateTime": _FIRST_SECOND + index // _CHANGES_PER_SECOND,
            "Keys": _key(number),
            **images,
            "SequenceNumber": str(sequence),
            "StreamViewType": "NEW_AND_OLD_IMAGES",
        }
        record = {"eventName": event_name, "eventSource": "aws:dynamodb", "dynamodb": body}
        recent.append(json.dumps(record, separators=(",", ":")))
        yield recent[-1]


def _change_order(
    orders: dict[int, Image], number: int, rng: random.Random
) -> tuple[str, dict[str, Image]]:
    old = orders.get(number)
    if old is None:
        orders[number] = _new_order(number, rng)
        return "INSERT", {"NewImage": orders[number]}
    if rng.random() < _REMOVE_CHANCE:
        return "REMOVE", {"OldImage": orders.pop(number)}
    new = orders[number] = {**old, "status": {"S": rng.choice(_STATUSES)}, "total": _price(rng)}
    # An image is the whole item, so an attribute that it drops must leave the row too.
    if new.pop("label", None) is None:
        new["label"] = {"B": base64.b64encode(rng.randbytes(6)).decode()}
    return "MODIFY", {"NewImage": new, "OldImage": old}


def _key(number: int) -> Image:
    return {"order_id": {"S": f"order-{number:05}"}}


def _new_order(number: int, rng: random.Random) -> Image:
    line = {"product": {"S": rng.choice(_PRODUCTS)}, "count": {"N": str(rng.randint(1, 4))}}
    return {
        **_key(number),
        "customer": {"S": rng.choice(_CUSTOMERS)},
        "status": {"S": "placed"},
        "total": _price(rng),
        "gift": {"BOOL": rng.random() < 0.1},
        "lines": {"L": [{"M": line}]},
        "parcel": {"N": str(rng.randrange(10**29, 10**30))},
    }


def _price(rng: random.Random) -> Image:
    return {"N": f"{rng.randrange(5, 500)}.{rng.randrange(100):02}"}
