"""Administrative changes. Each travels in a commit, and so happens once and in order."""

from typing import Annotated, Any

from msgspec import Meta, field

from blizzard.wire.limits import BATCH_MESSAGES_MAX, REDRIVE_IDS_MAX
from blizzard.wire.values import (
    NUMBER_MAX,
    Label,
    Mark,
    Mask,
    Number,
    Place,
    Schedule,
    Seconds,
    Settlement,
    Time,
    Value,
)


class _Command(Value, frozen=True):
    """Encoded as an array that starts with its tag. A released tag never changes."""


class CreateQueue(_Command, frozen=True, tag="CreateQueue"):
    """`metadata` is text to keep with the queue. An existing queue keeps its own."""

    queue: Label
    settings: dict[str, Any]
    metadata: dict[Label, str] = field(default_factory=dict)


class Configure(_Command, frozen=True, tag="Configure"):
    """Changes nothing unless the metadata is as `expected`. In both, None is an absent key."""

    queue: Label
    settings: dict[str, Any]
    metadata: dict[Label, str | None] = field(default_factory=dict)
    expected: dict[Label, str | None] = field(default_factory=dict)


class Pause(_Command, frozen=True, tag="Pause"):
    queue: Label
    paused: bool


class DeleteQueue(_Command, frozen=True, tag="DeleteQueue"):
    queue: Label


class Retire(_Command, frozen=True, tag="Retire"):
    """`node` is an id or an address. The answer is the id."""

    node: Label


class Cancel(_Command, frozen=True, tag="Cancel"):
    """The answer says whether the message was waiting."""

    message: Place


class Revoke(_Command, frozen=True, tag="Revoke"):
    """The answer says whether the message was held."""

    message: Place


class Settle(_Command, frozen=True, tag="Settle"):
    """Settles each message that can be. The answer has a `SettleResult` for each, in order.

    With `late`, an ack also finishes a message that has come back, unless it was leased again.
    No extension may take a lease beyond `hold_max`, if that is set.
    """

    queue: Label
    settlements: tuple[Settlement, ...]
    late: bool = False
    hold_max: Seconds = 0.0


class StartMove(_Command, frozen=True, tag="StartMove"):
    """The master moves the queue's messages to `target`, or else each dead letter to its source.

    `rate` is messages a second, or 0 for no limit. The answer is the move's id.
    """

    queue: Label
    target: Label = ""
    rate: Number = 0


class StopMove(_Command, frozen=True, tag="StopMove"):
    """The answer is how many messages it moved, or None if it is not running."""

    queue: Label
    move: Number


class SetSchedule(_Command, frozen=True, tag="SetSchedule"):
    schedule: Schedule


class Unschedule(_Command, frozen=True, tag="Unschedule"):
    """The answer says whether there was such a schedule."""

    name: Label


class Sweep(_Command, frozen=True):
    """One bounded step over a queue's positions from `start` up to `end`.

    The answer has the ids of the `messages` affected, as ranges, and the `next` start and end.
    """

    queue: Label
    start: Number = 0
    end: Number = NUMBER_MAX


class Abandon(Sweep, frozen=True, tag="Abandon"):
    pass


class Purge(Sweep, frozen=True, tag="Purge"):
    pass


class Redrive(Sweep, frozen=True, tag="Redrive"):
    """Sweeps the queue named by `dead_queue` first. `next` then sets `twin`, for `<queue>.dead`."""

    twin: bool = False


class RedriveSome(_Command, frozen=True, tag="RedriveSome"):
    """Those of the messages that `Redrive` would take. The answer is how many."""

    queue: Label
    messages: Annotated[tuple[Place, ...], Meta(max_length=REDRIVE_IDS_MAX)]


class TopicCommand(_Command, frozen=True):
    topic: Label


class CreateTopic(TopicCommand, frozen=True, tag="CreateTopic"):
    """Like `CreateQueue`. The answer says whether it is new."""

    settings: dict[str, Any]
    metadata: dict[Label, str] = field(default_factory=dict)


class ConfigureTopic(TopicCommand, frozen=True, tag="ConfigureTopic"):
    """Like `Configure`."""

    settings: dict[str, Any]
    metadata: dict[Label, str | None] = field(default_factory=dict)
    expected: dict[Label, str | None] = field(default_factory=dict)


class DeleteTopic(TopicCommand, frozen=True, tag="DeleteTopic"):
    pass


class SubscriptionCommand(TopicCommand, frozen=True):
    queue: Label


class Subscribe(SubscriptionCommand, frozen=True, tag="Subscribe"):
    """The answer says whether it is new. `where` is a filter policy as JSON, or empty.

    An existing subscription stays as it is or, with `updates`, takes the filter and the fallback.
    """

    where: str = ""
    scope: Label = "headers"
    fallback: Label = ""
    mark: Mark = ""
    metadata: dict[Label, str] = field(default_factory=dict)
    since: Time | None = None
    until: Time | None = None
    updates: bool = False


class ConfigureSubscription(SubscriptionCommand, frozen=True, tag="ConfigureSubscription"):
    """A field that is None stays as it is. The metadata is as in `Configure`."""

    where: str | None = None
    scope: Label | None = None
    fallback: Label | None = None
    mark: Mark | None = None
    metadata: dict[Label, str | None] = field(default_factory=dict)
    expected: dict[Label, str | None] = field(default_factory=dict)


class Unsubscribe(SubscriptionCommand, frozen=True, tag="Unsubscribe"):
    """The answer says whether there was a subscription whose metadata was as `expected`."""

    expected: dict[Label, str | None] = field(default_factory=dict)


class StartReplay(SubscriptionCommand, frozen=True, tag="StartReplay"):
    """With `until`, the subscription gets nothing else before a replay without one."""

    since: Time
    until: Time | None = None
    metadata: dict[Label, str | None] = field(default_factory=dict)
    expected: dict[Label, str | None] = field(default_factory=dict)


class AdvanceReplay(SubscriptionCommand, frozen=True, tag="AdvanceReplay"):
    """One step. For a filter: which of the `count` messages from `position` it takes.

    It does nothing if the subscription has another `revision`, or is past that position.
    """

    revision: Number = 0
    position: Number = 0
    count: Annotated[int, Meta(ge=0, le=BATCH_MESSAGES_MAX)] = 0
    matches: Mask = b""


Command = (
    CreateQueue
    | Configure
    | Pause
    | DeleteQueue
    | Retire
    | Cancel
    | Revoke
    | Settle
    | StartMove
    | StopMove
    | SetSchedule
    | Unschedule
    | Abandon
    | Purge
    | Redrive
    | RedriveSome
    | CreateTopic
    | ConfigureTopic
    | DeleteTopic
    | Subscribe
    | ConfigureSubscription
    | Unsubscribe
    | StartReplay
    | AdvanceReplay
)
