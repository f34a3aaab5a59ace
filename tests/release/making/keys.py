"""A directory of keys, with one of each role and one that is revoked. They guard nothing."""

import shutil

from ..processes import CURRENT
from ..stored import FIXTURES


def make(scratch):
    for command in (
        "init",
        "add shop --queue orders --queue emails",
        "add former --queue orders",
        "revoke former",
    ):
        CURRENT.run("keys", *command.split(), "--dir", scratch / "keys")
    shutil.copytree(scratch / "keys", FIXTURES / "keys", ignore=shutil.ignore_patterns(".*"))
