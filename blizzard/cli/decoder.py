"""The command that runs a decoder."""

import re
from pathlib import Path
from typing import Annotated, Any

import typer

from blizzard.cli.options import KeyFileOption, MasterOption


def _sink_option(help: str, metavar: str, default: str | bool = False) -> Any:
    return typer.Option(help=help, metavar=metavar, show_default=default, rich_help_panel="Sink")


def _table_option(name: str, help: str, **more: Any) -> Any:
    return typer.Option(name, help=help, rich_help_panel="The DynamoDB table", **more)


def decoder(
    config: Annotated[Path, typer.Option(help="A stream config, or a whole Pinot table config.")],
    schema: Annotated[
        Path | None, typer.Option(help="A Pinot schema, for columns, types and keys.")
    ] = None,
    key: Annotated[
        str | None,
        typer.Option(metavar="A[,B]", help="The key attributes; full exports need them."),
    ] = None,
    sqlite: Annotated[Path | None, _sink_option("Keep a table in this file.", "FILE")] = None,
    postgres: Annotated[
        str | None, _sink_option("Keep a table in this PostgreSQL database.", "URL")
    ] = None,
    table: Annotated[str | None, _sink_option("That table.", "NAME", "the stream's name")] = None,
    jsonl: Annotated[Path | None, _sink_option("Append rows here; - prints them.", "FILE")] = None,
    to_queue: Annotated[str | None, _sink_option("Enqueue rows in this queue.", "QUEUE")] = None,
    publish: Annotated[
        str | None, _sink_option("Publish rows to this Blizzard topic.", "TOPIC")
    ] = None,
    to_topic: Annotated[
        str | None, _sink_option("Write rows to this Kafka topic.", "TOPIC")
    ] = None,
    to_brokers: Annotated[
        str | None, _sink_option("That topic's brokers.", "HOST:PORT", "the source's")
    ] = None,
    producer_config: Annotated[
        Path | None, _sink_option("Kafka producer settings, as name=value lines.", "FILE")
    ] = None,
    snapshot: Annotated[
        bool, _table_option("--snapshot", "Copy its present items too, once.")
    ] = False,
    verify: Annotated[
        bool, _table_option("--verify", "Print the keys that differ from the mirror's, and exit.")
    ] = False,
    mend: Annotated[bool, _table_option("--mend", "With --verify, correct those rows.")] = False,
    scan_rate: Annotated[
        int | None,
        _table_option(
            "--scan-rate", "The most items to read a second.", min=1, show_default="no limit"
        ),
    ] = None,
    rejects: Annotated[
        Path | None,
        typer.Option(help="Where a stream's bad records go.", show_default="*.rejects.jsonl"),
    ] = None,
    positions: Annotated[
        Path | None,
        typer.Option(
            help="Where a stream's positions are kept.",
            show_default="--sqlite, or *.positions",
        ),
    ] = None,
    until_idle: Annotated[
        bool, typer.Option("--until-idle", help="Exit once the source has nothing more.")
    ] = False,
    master: MasterOption = None,
    key_file: KeyFileOption = None,
) -> None:
    """Move DynamoDB change records from a queue, Kafka or AWS to a sink, as flat rows."""
    from blizzard.actors.decoder.config.loading import load_config
    from blizzard.actors.decoder.parts import DecoderOptions
    from blizzard.actors.decoder.serve import serve_decoder, verify_mirror

    if sum(map(bool, (sqlite, postgres, jsonl, to_queue, publish, to_topic))) != 1:
        raise typer.BadParameter(
            "give exactly one of --sqlite, --postgres, --jsonl, --to-queue, --publish "
            "and --to-topic"
        )
    # A path keeps only one of a URL's two slashes.
    if sqlite and re.match(r"postgres(ql)?(\+\w+)?:/", str(sqlite)):
        raise typer.BadParameter("--sqlite takes a file; give a PostgreSQL URL to --postgres")
    if sqlite and re.match(r"\w\w+:/", str(sqlite)) and not sqlite.parent.is_dir():
        raise typer.BadParameter("--sqlite takes a file's path, and only --postgres takes a URL")
    if (table or verify) and not (sqlite or postgres):
        flag = "--table" if table else "--verify"
        raise typer.BadParameter(f"{flag} goes with --sqlite or --postgres")
    if positions and postgres:
        raise typer.BadParameter("--postgres keeps positions with the rows; leave out --positions")
    if verify and snapshot:
        raise typer.BadParameter("run --verify apart from --snapshot, once that has finished")
    if mend and not verify:
        raise typer.BadParameter("--mend goes with --verify")
    if scan_rate and not (snapshot or verify):
        raise typer.BadParameter("--scan-rate goes with --snapshot or --verify")
    if (to_brokers or producer_config) and not to_topic:
        raise typer.BadParameter("--to-brokers and --producer-config go with --to-topic")
    key_names = list(dict.fromkeys(name.strip() for name in key.split(","))) if key else []
    options = DecoderOptions(
        sqlite=sqlite,
        postgres=postgres,
        jsonl=jsonl,
        to_queue=to_queue,
        publish=publish,
        to_topic=to_topic,
        table=table,
        to_brokers=to_brokers,
        producer_config=producer_config,
        positions=positions,
        rejects=rejects,
        master=master,
        key_file=key_file,
        until_idle=until_idle,
        snapshot=snapshot,
        mend=mend,
        scan_rate=scan_rate,
    )
    loaded = load_config(config, schema, key_names)
    if not verify:
        serve_decoder(loaded, options)
    elif not verify_mirror(loaded, options):
        raise typer.Exit(1)
