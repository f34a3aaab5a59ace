"""Today's code reads each frame of the release, and writes what the release can read."""

import msgspec

from blizzard.wire.frames import decode_message, encode_message

from .stored import manifest


def test_every_frame_keeps_its_tag_and_leading_fields():
    changed = []
    for name, text in manifest("frames").items():
        old = bytes.fromhex(text)
        new = encode_message(decode_message(old))
        if new[0] != old[0] or not extends(*(msgspec.msgpack.decode(x[1:]) for x in (old, new))):
            changed.append(name)
    assert changed == []


def extends(old, new):
    """Any array, however deep, may have gained fields at its end."""
    if type(old) is not type(new):
        return False
    if isinstance(old, list):
        return len(new) >= len(old) and all(map(extends, old, new))
    if isinstance(old, dict):
        return old.keys() == new.keys() and all(extends(old[key], new[key]) for key in old)
    return old == new
