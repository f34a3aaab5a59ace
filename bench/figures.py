"""The few figures that sum up a benchmark's samples."""

from collections.abc import Iterable
from dataclasses import dataclass

from bench import report


@dataclass(frozen=True)
class Figure:
    work: str
    measured: float | None
    unit: str = "x"

    def cells(self) -> list[str]:
        if self.measured is None:
            return [self.work, "not measured"]
        return [self.work, report.number(self.measured) + self.unit]


def table(figures: Iterable[Figure]) -> str:
    return report.markdown(["work", "measured"], [figure.cells() for figure in figures])
