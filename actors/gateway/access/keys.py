"""The file of access keys: one `ID:SECRET` a line, with any limits after it."""

import os
import re
import stat
from pathlib import Path
from typing import NamedTuple

from blizzard.actors.gateway.access.grants import EVERYTHING, READ_EVERYTHING, Grants
from blizzard.wire.errors import CannotStart

SECRET_LENGTH_MIN = 16
FILE_BYTES_MAX = 1 << 20
_ENTRY = re.compile(r"([A-Za-z0-9_.-]{1,128})\s*:\s*([!-~]+)((?:\s+(?:read-only|[^\s=]+=\S*))*)")
_LISTS = ("queues", "publish", "subscribe")
_NAME = re.compile(r"[A-Za-z0-9_.-]{1,200}\*?|\*")


class AccessKey(NamedTuple):
    secret: str
    grants: Grants = EVERYTHING


def read_keys(path: Path) -> dict[str, AccessKey]:
    """The keys by id. No error quotes a line, since it may hold a secret."""
    keys: dict[str, AccessKey] = {}
    for number, line in enumerate(map(str.strip, _read_private(path).splitlines()), start=1):
        if not line or line.startswith("#"):
            continue
        where = f"{path}, line {number}"
        entry = _ENTRY.fullmatch(line)
        if entry is None:
            raise CannotStart(
                f"{where}: expected ID:SECRET, with an id of letters, digits, `_`, `-` and `.`, "
                "a secret of ASCII without spaces, and then any limits, like queues=a,b "
                "or read-only"
            )
        if entry[1] in keys:
            raise CannotStart(f"{where}: {entry[1]} is listed twice; give each key its own id")
        if len(entry[2]) < SECRET_LENGTH_MIN:
            raise CannotStart(
                f"{where}: the secret is shorter than {SECRET_LENGTH_MIN} characters; "
                "make one with `openssl rand -hex 20`"
            )
        keys[entry[1]] = AccessKey(entry[2], _read_grants(where, entry[3].split()))
    if not keys:
        raise CannotStart(f"{path} holds no keys; add a line like ID:SECRET")
    return keys


def _read_grants(where: str, limits: list[str]) -> Grants:
    given: dict[str, tuple[str, ...]] = {}
    is_read_only = "read-only" in limits
    for limit in limits:
        if limit == "read-only":
            continue
        field, _, listed = limit.partition("=")
        names = tuple(listed.split(","))
        if field not in _LISTS or not all(map(_NAME.fullmatch, names)):
            raise CannotStart(
                f"{where}: a limit is queues=, publish= or subscribe=, and then names with commas "
                "between them; a name may end in *"
            )
        # Taken for a name, the slip would leave the key free to make changes.
        if "read-only" in names[1:]:
            raise CannotStart(
                f"{where}: put a space before read-only, or list a name like that first"
            )
        given[field] = given.get(field, ()) + names
    if not given:
        return READ_EVERYTHING if is_read_only else EVERYTHING
    queues, publish, subscribe = (given.get(field, ()) for field in _LISTS)
    return Grants(queues, publish, subscribe, is_read_only)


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
