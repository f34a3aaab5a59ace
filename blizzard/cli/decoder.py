"""The command that runs a decoder."""

from pathlib import Path
from typing import Annotated, Any

import typer

from blizzard.cli.options import KeyFileOption, MasterOption


def _sink_option(help: str, metavar: str, default: str | bool = False) -> Any:
    return typer.Option(help=help, metavar=metavar, show_default=default, rich_help_panel="Sink")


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
    table: Annotated[str | None, _sink_option("That table.", "NAME", "the stream's name")] = None,
    jsonl: Annotated[Path | None, _sink_option("Append rows here; - prints them.", "FILE")] = None,
    to_queue: Annotated[str | None, _sink_option("Enqueue rows in this queue.", "QUEUE")] = None,
    to_topic: Annotated[
        str | None, _sink_option("Write rows to this Kafka topic.", "TOPIC")
    ] = None,
    to_brokers: Annotated[
        str | None, _sink_option("That topic's brokers.", "HOST:PORT", "the source's")
    ] = None,
    producer_config: Annotated[
        Path | None, _sink_option("Kafka producer settings, as name=value lines.", "FILE")
    ] = None,
    rejects: Annotated[
        Path | None,
        typer.Option(help="Where a stream's bad records go.", show_default="*.rejects.jsonl"),
    ] = None,
    positions: Annotated[
        Path | None,
        typer.Option(
            help="Where a stream's positions are kept.", show_default="--sqlite, or *.positions"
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
    from blizzard.actors.decoder.serve import DecoderOptions, serve_decoder

    if sum(map(bool, (sqlite, jsonl, to_queue, to_topic))) != 1:
        raise typer.BadParameter("give exactly one of --sqlite, --jsonl, --to-queue and --to-topic")
    if table and not sqlite:
        raise typer.BadParameter("--table goes with --sqlite")
    if (to_brokers or producer_config) and not to_topic:
        raise typer.BadParameter("--to-brokers and --producer-config go with --to-topic")
    key_names = list(dict.fromkeys(name.strip() for name in key.split(","))) if key else []
    options = DecoderOptions(
        sqlite=sqlite,
        jsonl=jsonl,
        to_queue=to_queue,
        to_topic=to_topic,
        table=table,
        to_brokers=to_brokers,
        producer_config=producer_config,
        positions=positions,
        rejects=rejects,
        master=master,
        key_file=key_file,
        until_idle=until_idle,
    )
    serve_decoder(load_config(config, schema, key_names), options)
