"""Run Python functions over a cluster, and get their results."""

from blizzard.tasks.app import App
from blizzard.tasks.call import Call
from blizzard.tasks.failures import TaskFailed
from blizzard.tasks.running import Running, current
from blizzard.tasks.task import AsyncTask, Submitter, Task

__all__ = ["App", "AsyncTask", "Call", "Running", "Submitter", "Task", "TaskFailed", "current"]
