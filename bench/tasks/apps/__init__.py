"""The same no-op task in each system. Each module is imported by its workers and by `drive.py`."""

import os

ADDRESS_VARIABLE = "BENCH_ADDRESS"


def address() -> str:
    return os.environ[ADDRESS_VARIABLE]
