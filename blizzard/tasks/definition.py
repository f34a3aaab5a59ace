"""All that an app knows of one task."""

import inspect
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from blizzard.tasks.conversion import Conversion
from blizzard.tasks.policy import Policy


@dataclass(frozen=True)
class Period:
    cron: str | None
    every: float | None
    timezone: str


@dataclass
class Definition:
    name: str
    function: Callable[..., Any]
    queue: str
    policy: Policy
    period: Period | None = None

    @cached_property
    def conversion(self) -> Conversion:
        return Conversion(self.name, self.function)

    @cached_property
    def is_async(self) -> bool:
        return inspect.iscoroutinefunction(self.function)


def default_name(function: Callable[..., object]) -> str:
    """`module.function`. A script gets the name that a worker will import it by."""
    module = function.__module__
    if module in ("__main__", "__mp_main__"):
        script = sys.modules[module]
        if script.__spec__ is not None:
            module = script.__spec__.name
        elif file := getattr(script, "__file__", None):
            module = Path(file).stem
    return f"{module}.{function.__qualname__}"
