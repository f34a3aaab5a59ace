"""The command that prints DynamoDB change records as rows."""

import gc
import sys
from pathlib import Path
from typing import Annotated

import typer

# More than a batch of records allocates, so the garbage collector does not run for every batch.
_ALLOCATIONS_PER_COLLECTION = 100_000

AsOfOption = Annotated[
    str | None,
    typer.Option(metavar="TIME", help="When a Scan began, or an export with no manifest was made."),
]


def decode(
    files: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[FILE]...",
            help="Change records, gzipped or not, or an export's folder. Default: standard input.",
        ),
    ] = None,
    config: Annotated[Path | None, typer.Option(help="A Pinot stream or table config.")] = None,
    schema: Annotated[
        Path | None, typer.Option(help="A Pinot schema: the columns to keep, and their types.")
    ] = None,
    time_column: Annotated[
        str | None,
        typer.Option(help="Column for the time, in epoch milliseconds.", show_default="_time"),
    ] = None,
    delete_column: Annotated[
        str | None, typer.Option(help="Column that is true for a REMOVE.", show_default="_deleted")
    ] = None,
    as_of: AsOfOption = None,
) -> None:
    """Print DynamoDB change records as flat JSON Lines. Needs no cluster."""
    from blizzard.actors.decoder.config.loading import load_config
    from blizzard.actors.decoder.exports import find_inputs
    from blizzard.actors.decoder.files import read_batches
    from blizzard.actors.decoder.parallel import parse_in_parallel
    from blizzard.actors.decoder.rows.layout import encode_json

    loaded = load_config(config, schema, time_column=time_column, delete_column=delete_column)

    def rows_of(text: bytes, as_of_ns: int | None) -> list[bytes]:
        changes = loaded.decode(text, as_of_ns)
        if loaded.key_names:
            for change in changes:
                loaded.check_key(change)
        return list(map(encode_json, map(loaded.layout.row, changes)))

    by_line = loaded.envelope is not None
    shortcut = None if by_line else parse_in_parallel
    inputs = find_inputs(files or [], as_of)
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    # Under PYTHONUNBUFFERED, `sys.stdout.buffer` may write only part of what it is given.
    with open(sys.stdout.fileno(), "wb", closefd=False) as output:
        for rows in read_batches(inputs, rows_of, by_line=by_line, shortcut=shortcut):
            output.write(b"\n".join([*rows, b""]))
            output.flush()
