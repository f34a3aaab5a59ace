"""The bar that `--until-idle` shows on a terminal."""

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TextColumn

from blizzard import QueueStats


class Bar(Progress):
    """Counts the queues' calls, whichever worker runs them."""

    def __init__(self) -> None:
        columns = (
            *self.get_default_columns(),
            MofNCompleteColumn(),
            TextColumn("{task.fields[dead]}"),
        )
        super().__init__(*columns, console=Console(stderr=True), redirect_stdout=False)
        self._row = self.add_task("calls", total=None, dead="")
        self._before: tuple[int, int] | None = None

    def show(self, queues: list[QueueStats]) -> None:
        done, dead = sum(each["done"] for each in queues), sum(each["dead"] for each in queues)
        left = sum(each["ready"] + each["leased"] + each["delayed"] for each in queues)
        self._before = self._before or (done, dead)
        done, dead = max(0, done - self._before[0]), max(0, dead - self._before[1])
        failed = f"{dead} failed" if dead else ""
        self.update(self._row, completed=done + dead, total=done + dead + left, dead=failed)
