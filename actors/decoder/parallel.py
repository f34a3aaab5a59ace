"""A long file of JSON Lines, parsed by a process on each core and put back in order."""

import multiprocessing
import os
import re
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from io import BufferedReader
from itertools import cycle
from multiprocessing.connection import Connection

import msgspec

from blizzard.actors.decoder.line_ends import with_plain_line_ends
from blizzard.wire.dynamodb.errors import MalformedRecord

# Below this, starting processes costs more than it saves.
_FILE_BYTES_MIN = 4 << 20
_PIECE_BYTES = 1 << 16
_LINE_BYTES_MAX = 4 << 20
_LOOK_BYTES = 1 << 12
_PROCESSES_MAX = 8
_LINE_END = re.compile(rb"\r\n?|\n")
_RESULT = msgspec.msgpack.Decoder(tuple[int, int, list[bytes]])


def parse_in_parallel(
    parse: Callable[[bytes], list[bytes]], file: BufferedReader
) -> Iterator[tuple[int, list[bytes]]]:
    """Yield the line count and results of each piece of `file`, moving its position past them.

    This stops at the first piece that is not whole, good records, or whose process has died.
    The caller reads on from there, so errors and other layouts are dealt with in one place.
    """
    size = os.fstat(file.fileno()).st_size
    process_count = min(_core_count(), _PROCESSES_MAX)
    if size < _FILE_BYTES_MIN or process_count < 2:
        return
    # Forked, a process starts with `parse` and all that it needs already loaded.
    context = multiprocessing.get_context("fork")
    receivers: list[Connection] = []
    processes = []
    try:
        for index in range(process_count):
            receiver, sender = context.Pipe(duplex=False)
            receivers.append(receiver)
            starts = range(index * _PIECE_BYTES, size, process_count * _PIECE_BYTES)
            with sender:
                arguments = parse, file.name, starts, sender, receivers
                process = context.Process(target=_work, args=arguments, daemon=True)
                process.start()
            processes.append(process)
        for receiver in cycle(receivers):
            end, line_count, results = _RESULT.decode(receiver.recv_bytes())
            file.seek(end)
            yield line_count, results
    except (EOFError, OSError):
        return
    finally:
        for receiver in receivers:
            receiver.close()
        for process in processes:
            process.join()


def _work(
    parse: Callable[[bytes], list[bytes]],
    path: str,
    starts: range,
    sender: Connection,
    receivers: Sequence[Connection],
) -> None:
    # With the reading ends closed here, a parent that stops or dies breaks the pipe.
    for receiver in receivers:
        receiver.close()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with suppress(MalformedRecord, OSError), open(path, "rb") as file:
        for start in starts:
            begin, end = _line_start(file, start), _line_start(file, start + _PIECE_BYTES)
            if begin is None or end is None:
                return
            piece = os.pread(file.fileno(), end - begin, begin)
            results = parse(piece) if piece else []
            result = begin + len(piece), with_plain_line_ends(piece).count(b"\n"), results
            sender.send_bytes(msgspec.msgpack.encode(result))


def _line_start(file: BufferedReader, position: int) -> int | None:
    """Where the first line at or after `position` starts, unless that is too far off."""
    if position == 0:
        return 0
    for start in range(position - 1, position + _LINE_BYTES_MAX, _LOOK_BYTES):
        # One byte more, in case a CR is followed by LF.
        text = os.pread(file.fileno(), _LOOK_BYTES + 1, start)
        if (found := _LINE_END.search(text)) and found.start() < _LOOK_BYTES:
            return start + found.end()
        if len(text) <= _LOOK_BYTES:
            return start + len(text)
    return None


def _core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
