"""What Blizzard must reach and what it aims for, beside what was measured."""

from dataclasses import dataclass

from bench import report


@dataclass(frozen=True)
class Target:
    work: str
    must: float
    aim: float | None
    measured: float | None
    unit: str = "x"
    at_most: bool = False

    def cells(self) -> list[str]:
        must = ("at most " if self.at_most else "") + self._show(self.must)
        return [self.work, must, self._show(self.aim), self._show(self.measured), self._verdict()]

    def _show(self, value: float | None) -> str:
        return "" if value is None else report.number(value) + self.unit

    def _verdict(self) -> str:
        if self.measured is None:
            return "not measured"
        if not self._reaches(self.measured, self.must):
            return "**missed**"
        if self.aim is None:
            return "met"
        return "met, aim too" if self._reaches(self.measured, self.aim) else "met, aim missed"

    def _reaches(self, measured: float, bound: float) -> bool:
        return measured <= bound if self.at_most else measured >= bound


def table(targets: list[Target]) -> str:
    headings = ["work", "must reach", "aim", "measured", "verdict"]
    return report.markdown(headings, [target.cells() for target in targets])
