"""Makes .venv from requirements.txt, for bin/python. Needs only the standard library."""

import fcntl
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PINS = ROOT / "requirements.txt"
VENV = ROOT / ".venv"
PYTHON = VENV / "bin" / "python"
# Written last, so that an interrupted run leaves an environment that is made again.
INSTALLED_PINS = VENV / "requirements.txt"


def make_venv() -> None:
    with (ROOT / ".venv.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        pins = PINS.read_bytes()
        if PYTHON.exists() and INSTALLED_PINS.exists() and INSTALLED_PINS.read_bytes() == pins:
            return  # Another launcher made it while this one waited.
        print(f"blizzard: making {VENV} from {PINS.name}", flush=True)
        INSTALLED_PINS.unlink(missing_ok=True)
        create = [sys.executable, "-I", "-m", "venv", "--clear", str(VENV)]
        install = [str(PYTHON), "-I", "-m", "pip", "install", "--quiet", "-r", str(PINS)]
        for command in (create, [*install, "--disable-pip-version-check"]):
            # A step that outlives this process must keep other launchers waiting.
            subprocess.run(command, check=True, pass_fds=[lock.fileno()])
        INSTALLED_PINS.write_bytes(pins)


if __name__ == "__main__":
    try:
        make_venv()
    except subprocess.CalledProcessError:
        sys.exit(f"blizzard: could not make {VENV}; fix the error above and try again")
    except OSError as error:
        sys.exit(f"blizzard: could not make {VENV}: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
