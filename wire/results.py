"""How a batch of large results is told from a batch of messages."""

_PREFIX = "result:"


def results_of(queue: str) -> str:
    """What such a batch names in place of its queue. No queue can be called that."""
    return _PREFIX + queue


def queue_with_results(destination: str) -> str | None:
    """The queue whose results a batch holds, or None if it holds messages."""
    return destination.removeprefix(_PREFIX) if destination.startswith(_PREFIX) else None
