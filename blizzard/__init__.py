"""A work queue that keeps its order and loses nothing."""

from blizzard.actors.client.aio import AsyncClient, AsyncMessage, AsyncQueue
from blizzard.actors.client.blocking import Client, Message, Queue
from blizzard.cluster import LocalCluster
from blizzard.wire.errors import (
    BlizzardError,
    CannotStart,
    InvalidArgument,
    LeaseLost,
    MessageTooLarge,
    NotDone,
    NotEnoughNodes,
    OutcomeUnknown,
    QueueConflict,
    QueueFull,
    QueueNotFound,
    Unreachable,
)

__all__ = [
    "AsyncClient",
    "AsyncMessage",
    "AsyncQueue",
    "BlizzardError",
    "CannotStart",
    "Client",
    "InvalidArgument",
    "LeaseLost",
    "LocalCluster",
    "Message",
    "MessageTooLarge",
    "NotDone",
    "NotEnoughNodes",
    "OutcomeUnknown",
    "Queue",
    "QueueConflict",
    "QueueFull",
    "QueueNotFound",
    "Unreachable",
]
