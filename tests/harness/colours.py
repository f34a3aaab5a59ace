"""Filters for random workloads: each published message has a colour, and a filter takes some."""

from random import Random
from typing import Any

COLOURS = "rgb"


def draw_filter(random: Random) -> str | None:
    """The colours that it takes, or None for no filter."""
    return random.choice([None, None, None, "r", "rg", "gb", "b"])


def policy_for(colours: str | None) -> dict[str, Any] | None:
    return None if colours is None else {"c": list(colours)}
