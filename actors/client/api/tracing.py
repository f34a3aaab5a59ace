"""Whether the program traces with OpenTelemetry. If it does not, none of that is imported."""

import os
from functools import cache
from sys import modules
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from blizzard.actors.client.api.spans import Tracer


def active_tracer() -> "Tracer | None":
    """Asked on every call, as a program may set its provider after it has made its client."""
    trace = modules.get("opentelemetry.trace")
    # While there is no provider, the public function reads the environment, which is slow.
    if trace is None or getattr(trace, "_TRACER_PROVIDER", True) is None:
        return None
    # Another thread may be half-way through the import.
    return _tracer_of(get()) if (get := getattr(trace, "get_tracer_provider", None)) else None


@cache
def _tracer_of(provider: Any) -> "Tracer | None":
    from opentelemetry.trace import NoOpTracer

    from blizzard.actors.client.api.spans import Tracer

    disabled = os.environ.get("OTEL_PYTHON_DISABLED_INSTRUMENTATIONS", "").split(",")
    tracer = provider.get_tracer("blizzard")
    is_off = isinstance(tracer, NoOpTracer) or "blizzard" in map(str.strip, disabled)
    return None if is_off else Tracer(tracer)
