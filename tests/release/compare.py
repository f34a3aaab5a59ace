"""Comparing what the release gave with what today's code gives, which may be more."""


def losses(old, new, where=""):
    """A line for each part of `old` that `new` lacks or has changed. Only dicts may grow."""
    if isinstance(old, dict) and isinstance(new, dict):
        gone = [f"{where}/{name} is gone" for name in old if name not in new]
        shared = [(name, old[name], new[name]) for name in old if name in new]
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        gone, shared = [], zip(range(len(old)), old, new, strict=True)
    else:
        return [] if old == new else [f"{where} was {old!r:.300} and is {new!r:.300}"]
    return gone + [line for name, *pair in shared for line in losses(*pair, f"{where}/{name}")]


def assert_kept(old, new):
    lost = losses(old, new)
    assert not lost, "\n".join(lost)
