"""Options that several commands share."""

import re
from pathlib import Path
from typing import Annotated, Any

import typer

SECONDS_PER_UNIT = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
DURATION = re.compile(r"(\d+(?:\.\d*)?|\.\d+)(ms|s|m|h|d)?")
BYTES_PER_UNIT = {"": 1, "b": 1} | {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmgt", start=1)
    for suffix, base in (("", 1000), ("b", 1000), ("ib", 1024))
}
SIZE = re.compile(r"(\d+(?:\.\d+)?) ?([a-z]*)")

QueueArgument = Annotated[str, typer.Argument(metavar="QUEUE", help="The queue's name.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON, for programs.")]
MasterOption = Annotated[
    str | None,
    typer.Option(
        "--master",
        metavar="ADDRESS",
        help="The master's address. Default: $BLIZZARD_MASTER, else tcp://127.0.0.1:7700.",
    ),
]
KeyFileOption = Annotated[
    str | None,
    typer.Option(
        "--key-file",
        metavar="FILE",
        help="Your key, if the cluster has keys. Default: $BLIZZARD_KEY_FILE.",
    ),
]

DirectoryOption = Annotated[
    Path, typer.Option("--dir", metavar="DIR", help="Where the data is kept; made if missing.")
]
ListenOption = Annotated[
    str, typer.Option(metavar="ADDRESS", help="The master's address; port 0 takes a free port.")
]
MemberKeyOption = Annotated[
    Path | None,
    typer.Option("--key-file", metavar="FILE", help="A member's key, with allowed.json beside it."),
]
InsecureOption = Annotated[
    bool, typer.Option("--insecure", help="Allow an address other than loopback without keys.")
]
SupervisorOption = Annotated[int | None, typer.Option(hidden=True)]
AccessKeysOption = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="The keys that the gateway admits: one ID:SECRET a line."),
]
AllowHostOption = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME", help="A name that a gateway without keys answers to. Repeatable."),
]
UuidIdsOption = Annotated[
    bool, typer.Option("--uuid-ids", help="Give SQS's callers each MessageId as a UUID.")
]
EncryptedDisksOption = Annotated[
    bool,
    typer.Option(
        "--encrypted-disks",
        help="State that the servers' disks are encrypted, so that the gateway accepts the "
        "attributes that ask for encryption.",
    ),
]


def duration_option(meaning: str) -> Any:
    return typer.Option(parser=parse_duration, metavar="DURATION", help=meaning)


def parse_duration(text: str | float) -> float:
    """Seconds, from `500ms`, `30s`, `5m`, `2h`, `1d` or a bare number of seconds."""
    # Typer passes an option's default, which is already a number, through its parser too.
    match = DURATION.fullmatch(str(text))
    if match is None:
        raise typer.BadParameter(f"{text!r} is not a duration; write it like 500ms, 30s or 2h")
    return float(match[1]) * SECONDS_PER_UNIT[match[2] or "s"]


def parse_size(text: str | int) -> int:
    """Bytes, from `500MB`, `2GiB` or a bare number of bytes."""
    match = SIZE.fullmatch(str(text).lower())
    if match is None or match[2] not in BYTES_PER_UNIT:
        raise typer.BadParameter(f"{text!r} is not a size; write it like 500MB or 2GiB")
    return int(float(match[1]) * BYTES_PER_UNIT[match[2]])
