"""Reading what `make_fixtures` wrote."""

import json
import shutil
import tarfile
from pathlib import Path

FIXTURES = Path(__file__).parent / "fixtures"


def manifest(name):
    return json.loads((FIXTURES / f"{name}.json").read_text(encoding="utf-8"))


def unpack(name, directory):
    with tarfile.open(FIXTURES / f"{name}.tar.gz") as archive:
        # Not `extractall`: later Pythons warn without a `filter`, which early 3.11 lacks.
        for entry in archive:
            file = directory / entry.name
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(archive.extractfile(entry).read())
    return directory


def copy_keys(directory):
    """Git does not keep a file's mode, and a key that others can read is refused."""
    shutil.copytree(FIXTURES / "keys", directory)
    for file in directory.iterdir():
        file.chmod(0o600)
    return directory
