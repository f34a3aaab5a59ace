"""The nodes that this client has seen fail, often before the master knows."""

from blizzard.actors.runtime.contract import Hangup, Outbox

_SUSPICION_SECONDS = 5.0


class Suspects:
    def __init__(self, outbox: Outbox) -> None:
        self._outbox = outbox
        self._until: dict[str, float] = {}
        self._heard: dict[str, float] = {}

    def current(self, now: float) -> tuple[str, ...]:
        if self._until:
            self._until = {node: until for node, until in self._until.items() if until > now}
        return tuple(self._until)

    def accuse(self, nodes: tuple[str, ...], now: float) -> None:
        self._until.update(dict.fromkeys(nodes, now + _SUSPICION_SECONDS))

    def hear(self, address: str, now: float) -> None:
        self._heard[address] = now

    def is_overdue(self, address: str, sent: float, timeout: float, now: float) -> bool:
        """A node that is answering other requests is merely busy, and gets longer."""
        if now - max(sent, self._heard.get(address, sent)) > timeout:
            # Drop the queued messages, which would otherwise go to whoever has the address next.
            self._outbox.add(Hangup(address))
            self._heard.pop(address, None)
            return True
        return now - sent > 5 * timeout
