"""A benchmark that is a list of separate measurements, each run once."""

from collections.abc import Callable

from bench import report, watching
from bench.system import BenchError

Part = tuple[str, Callable[[], dict[str, float]]]
"""A title, and the work that gives its figures by name."""


def run_parts(heading: str, parts: dict[str, Part], only: str) -> None:
    if only and only not in parts:
        raise BenchError(f"--only takes one of {', '.join(parts)}")
    rows = []
    for title, measure in [parts[only]] if only else parts.values():
        watching.announce("preparing", f"for: {title}")
        for index, (name, value) in enumerate(measure().items()):
            rows.append(["" if index else title, name, report.number(value)])
    print(f"One run of each, on three nodes; {report.machine()}.\n")
    print(report.markdown([heading, "figure", "measured"], rows))
