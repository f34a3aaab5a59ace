"""How much of something each client has, so that no one of them takes it all."""

ClientId = int | bytes | str
"""A key's tag or, where there are no keys, a connection."""


class Quota:
    """A client below the limit may take any amount, so that no single item is too large."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._used: dict[ClientId, int] = {}

    def has_room(self, client: ClientId) -> bool:
        return self._used.get(client, 0) < self._limit

    def take(self, client: ClientId, amount: int = 1) -> bool:
        if has_room := self.has_room(client):
            self.add(client, amount)
        return has_room

    def add(self, client: ClientId, amount: int = 1) -> None:
        """Whether or not there is room."""
        self._used[client] = self._used.get(client, 0) + amount

    def give_back(self, client: ClientId, amount: int = 1) -> None:
        if left := self._used.pop(client, 0) - amount:
            self._used[client] = left
