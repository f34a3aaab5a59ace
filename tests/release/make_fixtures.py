"""Writes `fixtures/` with the code of the first release. It needs `etcd` on PATH.

    release=$(mktemp -d) && git archive e868aab | tar -x -C "$release"
    cd tests && PYTHONPATH=$release ../.venv/bin/python -m release.make_fixtures

Run it only to pin more of that release, never to make a test pass. The modules in `making/` import
that commit's internals, under the names that they had then.
"""

import shutil
import tempfile
from pathlib import Path

from .making import cluster, decoder, frames, group, interface, keys
from .processes import CURRENT
from .stored import FIXTURES


def main():
    assert not FIXTURES.is_relative_to(CURRENT.root), "put the release on PYTHONPATH"
    shutil.rmtree(FIXTURES, ignore_errors=True)
    FIXTURES.mkdir()
    for part in (frames, keys, interface, decoder, group, cluster):
        print(part.__name__)
        with tempfile.TemporaryDirectory() as scratch:
            part.make(Path(scratch))


if __name__ == "__main__":
    main()
