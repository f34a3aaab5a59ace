"""One request of the dashboard's script: who made it, and its parameters."""

from collections.abc import Mapping, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

from blizzard.actors.gateway.access.checks import Visitor
from blizzard.wire.errors import InvalidArgument

ROWS_A_PAGE = 50

Row = Mapping[str, Any]


class Visit(NamedTuple):
    visitor: Visitor
    query: Mapping[str, str]

    def required(self, name: str) -> str:
        if name not in self.query:
            raise InvalidArgument(f"the {name} is missing; add ?{name}=... to the address")
        return self.query[name]

    def choice(self, name: str, choices: Sequence[str]) -> str:
        """The first is the default."""
        if (chosen := self.query.get(name, choices[0])) not in choices:
            raise InvalidArgument(f"{name} is one of {', '.join(choices)}, not {chosen!r:.80}")
        return chosen

    def page_of(self, rows: Sequence[Row], counts: Sequence[str] = ()) -> dict[str, Any]:
        """The rows with `q` in their `name`, sorted by `sort` in `order`, on `page`."""
        wanted = self.query.get("q", "").strip().lower()
        found = sorted(
            (row for row in rows if wanted in row["name"].lower()), key=itemgetter("name")
        )
        column = self.choice("sort", ("name", *counts))
        is_descending = self.choice("order", ("asc", "desc")) == "desc"
        if column != "name":
            found.sort(key=lambda row: row[column] or 0, reverse=is_descending)
        elif is_descending:
            found.reverse()
        asked = self.query.get("page", "1")
        if not (asked.isdecimal() and len(asked) < 10):
            raise InvalidArgument(f"page is a number like 2, not {asked!r:.80}")
        # A link may outlive the rows of its page.
        pages = max(1, -(-len(found) // ROWS_A_PAGE))
        page = min(max(1, int(asked)), pages)
        start = (page - 1) * ROWS_A_PAGE
        return {
            "rows": found[start : start + ROWS_A_PAGE],
            "first": start + 1,
            "page": page,
            "pages": pages,
            "matching": len(found),
            "total": len(rows),
        }
