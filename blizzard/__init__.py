"""A work queue that keeps its order and loses nothing."""

from blizzard.actors.client.api.aio import AsyncClient, AsyncMessage, AsyncQueue
from blizzard.actors.client.api.blocking import Client, Message, Queue
from blizzard.actors.client.api.topics import AsyncTopic, Topic
from blizzard.actors.client.api.values.item import Item
from blizzard.actors.client.api.values.shapes import (
    QueueSettings,
    QueueStats,
    ScheduleInfo,
    SubscriptionInfo,
    TenantStats,
    TopicSettings,
    TopicStats,
)
from blizzard.actors.client.api.values.tracking import Tracking
from blizzard.cluster import LocalCluster
from blizzard.wire.errors import (
    BlizzardError,
    CannotStart,
    InvalidArgument,
    LeaseLost,
    MessageFailed,
    MessageNotFound,
    MessageTooLarge,
    NotAllowed,
    NotDone,
    NotEnoughNodes,
    OutcomeUnknown,
    QueueConflict,
    QueueFull,
    QueueNotFound,
    TopicNotFound,
    Unreachable,
)

__version__ = "0.2.0"

__all__ = [
    "AsyncClient",
    "AsyncMessage",
    "AsyncQueue",
    "AsyncTopic",
    "BlizzardError",
    "CannotStart",
    "Client",
    "InvalidArgument",
    "Item",
    "LeaseLost",
    "LocalCluster",
    "Message",
    "MessageFailed",
    "MessageNotFound",
    "MessageTooLarge",
    "NotAllowed",
    "NotDone",
    "NotEnoughNodes",
    "OutcomeUnknown",
    "Queue",
    "QueueConflict",
    "QueueFull",
    "QueueNotFound",
    "QueueSettings",
    "QueueStats",
    "ScheduleInfo",
    "SubscriptionInfo",
    "TenantStats",
    "Topic",
    "TopicNotFound",
    "TopicSettings",
    "TopicStats",
    "Tracking",
    "Unreachable",
]
