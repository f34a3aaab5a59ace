"""Pinot's placeholders: a whole value `${NAME}` or `${NAME:default}` is the environment's."""

import os
import re
from typing import Any

from blizzard.actors.decoder.errors import BadConfig

_PLACEHOLDER = re.compile(r"\$\{.*\}", re.DOTALL)


def fill_placeholders(document: dict[str, Any]) -> dict[str, Any]:
    """Fill them in place, at any depth. What comes from the environment is taken as it is."""
    pending: list[tuple[str, Any]] = [("", document)]
    while pending:
        owner, values = pending.pop()
        for place, value in values.items() if isinstance(values, dict) else enumerate(values):
            key = place if isinstance(place, str) else owner
            if isinstance(value, dict | list):
                pending.append((key, value))
            elif isinstance(value, str) and _PLACEHOLDER.fullmatch(value.strip()):
                values[place] = _look_up(key, value)
    return document


def _look_up(key: str, placeholder: str) -> str:
    if placeholder != placeholder.strip():
        raise BadConfig(f'"{key}" has white space around its placeholder; remove it')
    name, has_default, default = placeholder[2:-1].partition(":")
    if name not in os.environ and not has_default:
        raise BadConfig(
            f'"{key}" needs the environment variable {name}, which is not set; set it, or give a '
            f"default, as in ${{{name}:value}}"
        )
    return os.environ.get(name, default)
