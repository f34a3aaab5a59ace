"""What another process uses, as Linux counts it."""

import time
from pathlib import Path

from blizzard.supervisor import Supervisor


def cpu_seconds(pid: int) -> float:
    # The id that clock_getcpuclockid(3) gives. /proc counts only in steps of 10 ms.
    return time.clock_gettime(~pid << 3 | 2)


def cpu_by_process(processes: Supervisor) -> dict[str, float]:
    return {name: cpu_seconds(processes.pid(name)) for name in processes.names}


def cpu_since(processes: Supervisor, before: dict[str, float]) -> dict[str, float]:
    return {name: now - before[name] for name, now in cpu_by_process(processes).items()}


def resident_bytes(pid: int, at_peak: bool = False) -> int:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmHWM:" if at_peak else "VmRSS:")[2].split()[0]) * 1024
