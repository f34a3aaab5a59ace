"""The decoder as a process: the source that the config names, a sink, and signals."""

import gc
import os
import signal
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from threading import Event, Thread

import structlog

from blizzard.actors.decoder.actor import Decoder
from blizzard.actors.decoder.config.loading import StreamConfig
from blizzard.actors.decoder.line_file import STANDARD_OUTPUT, append_lines
from blizzard.actors.decoder.parts import DecoderOptions, Parts
from blizzard.actors.decoder.retry import Stopped
from blizzard.actors.runtime.diagnostics import configure_logging

_STOP_SIGNALS = {signal.SIGTERM, signal.SIGINT}
# Supervisors such as honcho allow five seconds.
_STOP_SECONDS = 4.0
_ALLOCATIONS_PER_COLLECTION = 200_000

log = structlog.get_logger()


def serve_decoder(config: StreamConfig, options: DecoderOptions) -> None:
    """Move the configured stream's rows to a sink. SIGTERM and SIGINT let the batch in hand end."""
    configure_logging("decoder")
    stop = _stop_on_signals(exit_status=0)
    with suppress(Stopped), ExitStack() as resources:
        parts = Parts(config, options, stop, resources)
        sink = resources.enter_context(closing(parts.open_sink()))
        source = resources.enter_context(closing(parts.open_source(sink)))
        overlaps = bool(options.postgres) and config.stream_type == "blizzard"
        # The collector would otherwise walk each batch's rows many times before they are written.
        gc.freeze()
        gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
        # A snapshot and its stream cover some of the same changes, by design.
        decoder = Decoder(
            config, source, sink, expects_outdated=options.snapshot, overlaps=overlaps
        )
        decoder.run(stop, until_idle=options.until_idle)


def verify_mirror(config: StreamConfig, options: DecoderOptions) -> bool:
    """Print where a mirror differs from its DynamoDB table, and return whether it is now right."""
    configure_logging("decoder")
    stop = _stop_on_signals(exit_status=1)
    with suppress(Stopped), ExitStack() as resources:
        parts = Parts(config, options, stop, resources)
        table = parts.open_dynamodb_table("--verify")
        from blizzard.actors.decoder.verify.verifier import Verifier

        sink = resources.enter_context(closing(parts.open_table(must_exist=not options.mend)))
        verifier = Verifier(config, table, sink, options.scan_rate, stop)
        return verifier.run(_print, mends=options.mend)
    log.error("stopped before the comparison was finished")
    return False


def _print(lines: Sequence[str]) -> None:
    append_lines(STANDARD_OUTPUT, [line.encode() for line in lines])


def _stop_on_signals(exit_status: int) -> Event:
    """An event that SIGTERM and SIGINT set, from a thread: a blocked library delays handlers."""
    stop = Event()

    def watch() -> None:
        signal.sigwait(_STOP_SIGNALS)
        stop.set()
        time.sleep(_STOP_SECONDS)
        log.warning("decoder stopped without an answer; what is uncommitted will be read again")
        os._exit(exit_status)

    signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
    Thread(target=watch, name="signals", daemon=True).start()
    return stop
