"""Which release of Blizzard each connected client runs, by its own word."""

from itertools import islice
from typing import Any

from blizzard.actors.master.state.tables import State

_RELEASES_SHOWN = 20
_CLIENTS_NAMED = 10


class Releases:
    def __init__(self, state: State) -> None:
        self._state = state
        self._of_session: dict[int, str] = {}
        self._sessions_with: dict[str, dict[int, None]] = {}

    def of(self, session: int) -> str | None:
        return self._of_session.get(session)

    def note(self, session: int, release: str) -> None:
        if self._of_session.get(session) != release:
            self.forget(session)
            self._of_session[session] = release
            self._sessions_with.setdefault(release, {})[session] = None

    def forget(self, session: int) -> None:
        if (release := self._of_session.pop(session, None)) is not None:
            del self._sessions_with[release][session]
            if not self._sessions_with[release]:
                del self._sessions_with[release]

    def describe(self) -> list[dict[str, Any]]:
        rows = self._state.root.sessions
        return [
            {
                "release": release,
                "count": len(sessions),
                "names": sorted({rows[each].name for each in islice(sessions, _CLIENTS_NAMED)}),
            }
            for release, sessions in sorted(islice(self._sessions_with.items(), _RELEASES_SHOWN))
        ]
