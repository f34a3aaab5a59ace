"""Writing a fixture's files."""

import io
import json
import socket
import tarfile
from fnmatch import fnmatch

from ..processes import CURRENT
from ..stored import FIXTURES

_MADE_AGAIN = ("reserve", "spare-*", "address", "*.lock")
_PRIVATE = [socket.gethostname().encode() + b":", bytes(CURRENT.root), bytes(FIXTURES.parents[2])]
_LINE_LENGTH = 200


def save_archive(name, directory, parts="*"):
    """The files that match `parts`, with no trace of their owner or machine."""
    with tarfile.open(FIXTURES / f"{name}.tar.gz", "w:gz") as archive:
        for file in sorted(directory.glob(parts)):
            if not any(fnmatch(file.name, pattern) for pattern in _MADE_AGAIN):
                content = _checked(file.read_bytes(), bytes(directory))
                entry = tarfile.TarInfo(str(file.relative_to(directory)))
                entry.size = len(content)
                archive.addfile(entry, io.BytesIO(content))


def save_manifest(name, value):
    (FIXTURES / f"{name}.json").write_bytes(_checked(f"{_as_json(value)}\n".encode()))


def _checked(content, *also_private):
    assert not any(text in content for text in (*_PRIVATE, *also_private))
    return content


def _as_json(value, indent=""):
    """What is short or flat stays on one line."""
    text, inner = json.dumps(value), indent + " "
    parts = value.values() if isinstance(value, dict) else value
    if len(text) <= _LINE_LENGTH or not isinstance(value, dict | list):
        return text
    if not any(isinstance(part, dict) for part in parts) and len(text) <= 3 * _LINE_LENGTH:
        return text
    if isinstance(value, list):
        lines = [inner + _as_json(each, inner) for each in value]
    else:
        lines = [f"{inner}{json.dumps(name)}: {_as_json(value[name], inner)}" for name in value]
    return text[0] + "\n" + ",\n".join(lines) + f"\n{indent}{text[-1]}"
