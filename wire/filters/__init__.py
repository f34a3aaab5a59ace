"""Filter policies: which of a topic's messages a subscription takes. The grammar is SNS's."""

from blizzard.wire.filters.candidate import Candidate
from blizzard.wire.filters.policy import FILTERS_MAX, SCOPES, Filter

__all__ = ["FILTERS_MAX", "SCOPES", "Candidate", "Filter"]
