"""Each rule of the route for small messages, as the patch that takes it out."""

from collections.abc import Callable
from typing import Any
from unittest.mock import patch

from msgspec.structs import replace

from blizzard.actors.master.commits import decider, gathering
from blizzard.actors.master.commits.admin import Admin
from blizzard.actors.master.commits.decider import Commits
from blizzard.actors.master.leasing.grants import Grants
from blizzard.actors.master.replicas import landing
from blizzard.actors.master.replicas.inventory import Inventory
from blizzard.actors.master.replicas.landing import Landing
from blizzard.actors.master.replicas.upgrade import Upgrade
from blizzard.actors.master.state.catalog import Catalog
from blizzard.actors.master.state.records import InlineRefused, Landed
from blizzard.actors.master.state.steps.lifecycle import Lifecycle
from blizzard.actors.master.state.tables import State
from blizzard.wire.batch import decode_batch, encode_batch
from blizzard.wire.commands import Abandon
from blizzard.wire.messages import InlineCommit, Kept
from blizzard.wire.values import NUMBER_MAX

Removal = tuple[object, str, object]


def _wrap(owner: type, name: str, wrapper: Callable[..., Any]) -> Removal:
    """`wrapper` gets the real method, and then its arguments."""
    real = getattr(owner, name)
    return owner, name, lambda *arguments: wrapper(real, *arguments)


def _misled(owner: type, name: str, lie: Removal) -> Removal:
    """Only while that method runs is the `lie` in place."""

    def wrapper(real: Callable[..., Any], *arguments: Any) -> Any:
        with patch.object(*lie):
            return real(*arguments)

    return _wrap(owner, name, wrapper)


def _go_on_with_the_old_block(real: Any, self: Landing) -> None:
    if not self._blocks and (listed := [batch for batch, _ in self._catalog.batches.items(0)]):
        self._blocks.append(
            landing._IdBlock(max(listed) + 1, self._state.root.next_batch, self._state.stamp)
        )
    real(self)


def _trust_new_blocks(real: Any, self: Landing) -> None:
    real(self)
    for block in self._blocks:
        block.stamp = self._state.root.history[-1]


def _free_on_the_first_receipt(_real: Any, self: Landing, receipt: Kept, _now: float) -> None:
    for batch in receipt.batches:
        if self._flights.pop(batch, None) is not None:
            self.unrecorded.append((Landed(batch, (receipt.node,)), ()))


def _take_the_latest_stamp(real: Any, self: Landing) -> Any:
    return real(self)[0], self._state.stamp


def _take_an_open_batch(real: Any, self: Landing) -> Any:
    batch, stamp = real(self)
    return max(self._catalog.landing, default=batch), stamp


def _delete_unlisted_copies(
    real: Any, self: Inventory, node: str, batch: int, *rest: Any
) -> object:
    if batch in self._catalog.landing:
        self._copying.delete_soon([(batch, (node,))])
        return True
    return real(self, node, batch, *rest)


def _summarize_without_bodies(real: Any, self: State) -> Any:
    with patch.object(self.root, "landing", {}):
        return real(self)


def _abandon_what_lists_no_node(real: Any, self: Admin, command: Any, run: Any) -> Any:
    is_landing = isinstance(command, Abandon) and run.batch in self._state.catalog.landing
    return is_landing or real(self, command, run)


def _answer_at_once_if(condition: Callable[[Landing, int, int], bool]) -> Removal:
    def wrapper(real: Any, self: Landing, session: int, reply: Any, *rest: Any) -> None:
        if condition(self, session, reply.request):
            with patch.object(self, "_flights", {}):
                real(self, session, reply, *rest)
        else:
            real(self, session, reply, *rest)

    return _wrap(Landing, "answer", wrapper)


def _is_retry(self: Landing, session: int, request: int) -> bool:
    return any((session, request) in flight.answers for flight in self._flights.values())


def _wrote_nothing_landing(self: Landing, session: int, _request: int) -> bool:
    """Leaves out the batches of mere repeats, which got no positions."""
    batches = (
        decode_batch(batch, each.block)
        for batch, each in self._catalog.landing.items()
        if each.end > each.start
    )
    return all(origin[0] != session for batch in batches for origin in batch.origins or ())


def _add_without_a_pin(real: Any, self: Catalog, batch: int, *rest: Any) -> None:
    real(self, batch, *rest)
    self.landing[batch].pins.remove(batch)
    self.retain(batch, -1)


def _ask_only_the_first_nodes(_real: Any, _self: Landing, _batch: int, flight: Any, _: Any) -> Any:
    return list(flight.asked)


def _let_inline_overtake(real: Any, self: Commits, session: Any, commit: Any) -> Any:
    was_overtaken = commit.sequence < session.next_sequence
    return type(commit) is InlineCommit or was_overtaken or real(self, session, commit)


def _versions_without(word: str) -> Removal:
    def wrapper(real: Any, self: Upgrade) -> dict[str, int]:
        return {name: each for name, each in real(self).items() if each > 1 or word not in name}

    return _wrap(Upgrade, "_versions", wrapper)


RULES: dict[str, Removal] = {
    "only confirmed ids leave": _wrap(Landing, "keep_ids_ready", _trust_new_blocks),
    "only confirmed stamps leave": _wrap(Landing, "take_id", _take_the_latest_stamp),
    "a new incarnation voids the block": _wrap(
        Landing, "keep_ids_ready", _go_on_with_the_old_block
    ),
    "only enough receipts free a body": _wrap(Landing, "on_kept", _free_on_the_first_receipt),
    "inventory skips what is landing": _wrap(Inventory, "_judge_copy", _delete_unlisted_copies),
    "checkpoints carry what is landing": _wrap(State, "summarize", _summarize_without_bodies),
    "abandon skips what is landing": _wrap(Admin, "_is_swept", _abandon_what_lists_no_node),
    "landing is bounded in bytes": _misled(Landing, "room", (landing, "_BYTES_MAX", NUMBER_MAX)),
    "landing is bounded in number": _misled(Landing, "room", (landing, "_BATCHES_MAX", NUMBER_MAX)),
    "a retry waits for the copies": _answer_at_once_if(_is_retry),
    "a repeat waits for the first's copies": _answer_at_once_if(_wrote_nothing_landing),
    "a source outlasts its successor's landing": (Lifecycle, "pin_sources", lambda *_: []),
    "a batch is sealed when it is logged": _wrap(Landing, "take_id", _take_an_open_batch),
    "a batch outlasts its own landing": _wrap(Catalog, "add_landing", _add_without_a_pin),
    "what is landing goes only with its body": (Grants, "can_deliver", lambda *_: True),
    "a refusal is final": (decider, "InlineRefused", lambda session, _: InlineRefused(session, 0)),
    "a batch is placed again": _wrap(Landing, "_still_to_ask", _ask_only_the_first_nodes),
    "both routes share one sequence": _wrap(Commits, "is_next", _let_inline_overtake),
    "batches keep their origins": (
        gathering,
        "encode_batch",
        lambda number, batch: encode_batch(number, replace(batch, origins=None)),
    ),
    "the gate waits for nodes": _versions_without("node"),
    "the gate waits for standbys": _versions_without("master"),
}
