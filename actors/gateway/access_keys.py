"""The file of access keys: one `ID:SECRET` a line."""

import os
import re
import stat
from pathlib import Path

from blizzard.wire.errors import CannotStart

SECRET_LENGTH_MIN = 16
FILE_BYTES_MAX = 1 << 20
_ENTRY = re.compile(r"([A-Za-z0-9_.-]{1,128})\s*:\s*([!-~]+)")


def read_keys(path: Path) -> dict[str, str]:
    """Each access key's secret. No error quotes a line, since it may hold one."""
    keys: dict[str, str] = {}
    for number, line in enumerate(map(str.strip, _read_private(path).splitlines()), start=1):
        if not line or line.startswith("#"):
            continue
        where = f"{path}, line {number}"
        entry = _ENTRY.fullmatch(line)
        if entry is None:
            raise CannotStart(
                f"{where}: expected ID:SECRET, with an id of letters, digits, `_`, `-` and `.`, "
                "and a secret of ASCII without spaces"
            )
        if entry[1] in keys:
            raise CannotStart(f"{where}: {entry[1]} is listed twice; give each key its own id")
        if len(entry[2]) < SECRET_LENGTH_MIN:
            raise CannotStart(
                f"{where}: the secret is shorter than {SECRET_LENGTH_MIN} characters; "
                "make one with `openssl rand -hex 20`"
            )
        keys[entry[1]] = entry[2]
    if not keys:
        raise CannotStart(f"{path} holds no keys; add a line like ID:SECRET")
    return keys


def _read_private(path: Path) -> str:
    with path.open("rb") as file:
        if os.fstat(file.fileno()).st_mode & (stat.S_IRWXG | stat.S_IRWXO):
            raise CannotStart(f"{path} is open to other users; run `chmod 600 {path}`")
        content = file.read(FILE_BYTES_MAX + 1)
    if len(content) > FILE_BYTES_MAX:
        raise CannotStart(f"{path} is over {FILE_BYTES_MAX} bytes; is it the file of access keys?")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise CannotStart(f"{path} is not UTF-8 text; save it as UTF-8") from None
