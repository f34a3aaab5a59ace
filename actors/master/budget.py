"""How much one turn may do of the work that grows with the data.

Each kind has a share of its own, so that none can starve another. Whoever has any of its share left
may take one more step, so everything moves on however small the shares are.
"""

# Changing this many runs takes a few milliseconds.
_RUNS_A_TURN = 500


class Budget:
    def __init__(self) -> None:
        self.renew()

    def renew(self) -> None:
        self.commits = self.departures = self.chores = self.empty_answers = runs = _RUNS_A_TURN
        self.indexing = 1 + runs // 2
        self.waits = runs
        self.dependants = 1 + runs // 2
        self.alarms = 1 + runs // 5
        # Not a share: a page of `status` may ask about each of its queues.
        self.question = 1 + runs // 16
        # Most of its steps only look at a run.
        self.leasing = 2 * runs
