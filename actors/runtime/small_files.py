"""Reading a file that a person wrote, where a slip of the hand may name a huge one."""

import errno
from pathlib import Path

from blizzard.wire.limits import MIB

FILE_BYTES_MAX = 16 * MIB


def read_small_text(path: Path) -> str:
    """UTF-8, with its line ends made `\\n`. Raises `OSError` or `UnicodeError`."""
    # Not by its size, which a pipe or a device does not have.
    with path.open("rb") as file:
        content = file.read(FILE_BYTES_MAX + 1)
    if len(content) > FILE_BYTES_MAX:
        raise OSError(
            errno.EFBIG, f"it is over {FILE_BYTES_MAX // MIB} MiB; check that it is the right file"
        )
    return content.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
