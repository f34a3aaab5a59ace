"""A command's samples, kept as JSON so that tables and plots can be made again without a run."""

import json
import sys
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import median
from typing import Self

from bench import report


@dataclass
class Results:
    name: str
    settings: dict[str, float]
    machine: str = field(default_factory=report.machine)
    notes: list[str] = field(default_factory=list)
    samples: dict[str, dict[str, list[float]]] = field(default_factory=dict)
    """Every repeat's value, by row and then by column."""

    def add(self, row: object, values: dict[str, float]) -> None:
        for column, value in values.items():
            self.samples.setdefault(str(row), {}).setdefault(column, []).append(value)
        summary = ", ".join(f"{name} {report.number(value)}" for name, value in values.items())
        print(f"{self.name}, {row}: {summary}", file=sys.stderr)

    def median(self, row: object, column: str) -> float:
        return median(self.samples[str(row)][column])

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(column for row in self.samples.values() for column in row))

    def table(self, corner: str) -> str:
        rows = [
            [name, *(report.spread(row[each]) if each in row else "" for each in self.columns)]
            for name, row in self.samples.items()
        ]
        return report.markdown([corner, *self.columns], rows)

    def save(self, directory: Path) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        (directory / f"{self.name}.json").write_text(json.dumps(asdict(self)) + "\n")

    @classmethod
    def load(cls, file: Path) -> Self:
        return cls(**json.loads(file.read_text()))
