"""Results on their way into an ack, and on their way out of a wait."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from blizzard.actors.client.api.message import BaseMessage
from blizzard.actors.client.api.values.arguments import Body, as_bytes, as_ids, as_seconds
from blizzard.actors.client.core.calls import Draft, ResultDraft, Wait
from blizzard.wire import limits
from blizzard.wire.errors import InvalidArgument, MessageFailed, MessageNotFound, MessageTooLarge
from blizzard.wire.ids import id_ranges, message_id, message_ids, parse_message_id
from blizzard.wire.results import results_of
from blizzard.wire.values import Fate, Result, Settlement

Results = Iterable[Body | None]
Ending = bytes | MessageFailed | MessageNotFound


def with_results(
    held: Sequence[BaseMessage],
    results: Results,
    acks: tuple[Settlement, ...],
    drafts: tuple[Draft, ...],
) -> tuple[tuple[Settlement, ...], tuple[Draft, ...]]:
    """The acks with their results, and the drafts with those that the large ones need."""
    if isinstance(results, Body) or not isinstance(results, Iterable):
        raise InvalidArgument(f"results is a list of bodies, not {type(results).__name__}")
    bodies = [each if type(each) is bytes else _as_result(each) for each in results]
    if len(bodies) != len(held):
        raise InvalidArgument(
            f"there are {len(bodies)} results for {len(held)} messages; give None for no result"
        )
    if not (size := sum(map(len, bodies))):
        return acks, drafts
    placed: Sequence[Result] = bodies
    if (
        size > limits.COMMIT_RESULT_BYTES_MAX
        or max(map(len, bodies)) > limits.SMALL_RESULT_BYTES_MAX
    ):
        placed, drafts = _store_large(held, bodies, drafts)
    if size > limits.ACK_RESULT_BYTES_MAX or len(drafts) > limits.COMMIT_BATCHES_MAX:
        raise MessageTooLarge(
            f"one call takes at most {limits.ACK_RESULT_BYTES_MAX} bytes of results, and with then "
            f"{limits.COMMIT_BATCHES_MAX} batches; acknowledge fewer messages at a time"
        )
    start, filled = 0, []
    for ack in acks:
        some, start = tuple(placed[start : start + ack.count]), start + ack.count
        filled.append(replace(ack, results=some) if any(some) else ack)
    return tuple(filled), drafts


def _as_result(result: Body | None) -> bytes:
    return b"" if result is None else as_bytes(result)


def _store_large(
    held: Sequence[BaseMessage], bodies: list[bytes], earlier: tuple[Draft, ...]
) -> tuple[list[Result], tuple[Draft, ...]]:
    small_max = limits.SMALL_RESULT_BYTES_MAX
    if sum(len(each) for each in bodies if len(each) <= small_max) > limits.COMMIT_RESULT_BYTES_MAX:
        small_max = 0
    drafts, latest, placed = list(earlier), dict[str, int](), list[Result]()
    for message, body in zip(held, bodies, strict=True):
        if len(body) <= small_max:
            placed.append(body)
            continue
        index = latest.get(message.queue)
        if index is None or not drafts[index].add(as_bytes(body), None, len(body)):
            index = latest[message.queue] = len(drafts)
            drafts.append(
                ResultDraft.of(results_of(message.queue), as_bytes(body), None, len(body))
            )
        placed.append((index, len(drafts[index].bodies) - 1))
    return placed, tuple(drafts)


class Waiting:
    """One wait's ids as the program spelled them, its call, and what to make of the answer."""

    def __init__(self, ids: Iterable[str], wait: float, with_fates: bool = True) -> None:
        self._given = as_ids("ids", ids)
        seconds = as_seconds("wait", wait)
        self._malformed: dict[str, MessageNotFound] = {}
        self._uuids: dict[str, str] = {}
        places = []
        for id in self._given:
            try:
                places.append(place := parse_message_id(id))
            except MessageNotFound as error:
                if not (with_fates and isinstance(id, str)):
                    raise
                self._malformed[id] = error.with_traceback(None)
            else:
                if id.count("-") > 1:
                    self._uuids[id] = message_id(*place)
        seconds = seconds if places and not self._malformed else 0.0
        self.call = Wait(id_ranges(places), seconds, with_fates)

    def result(self) -> bytes | None:
        ending = next(iter(self.results().values()), None)
        if isinstance(ending, Exception):
            raise ending
        return ending

    def results(self) -> dict[str, Ending]:
        found: dict[str, Ending] = dict(self._malformed)
        for fate in self.call.result():
            ids = _ids_of(fate)
            if fate.state != "done":
                found |= {id: _error_for(id, fate) for id in ids}
            elif fate.results:
                found.update(zip(ids, fate.results, strict=True))
            else:
                found |= dict.fromkeys(ids, b"")
        own = self._uuids.get
        return {id: found[own(id, id)] for id in self._given if own(id, id) in found}

    def finished(self) -> list[str]:
        found: set[str] = set()
        for fate in self.call.result():
            if fate.state == "unknown":
                raise MessageNotFound(fate.text)
            found.update(_ids_of(fate))
        return [id for id in dict.fromkeys(self._given) if self._uuids.get(id, id) in found]


def _ids_of(fate: Fate) -> list[str]:
    return message_ids(fate.first_id[0], fate.first_id[1], fate.count)


def _error_for(id: str, fate: Fate) -> MessageFailed | MessageNotFound:
    if fate.state in ("forgotten", "unknown"):
        return MessageNotFound(fate.text)
    return MessageFailed(id, fate.state, fate.text or None)
