"""The actions on one subscription."""

from contextlib import suppress

from blizzard.actors.gateway.action_log import note_outcome
from blizzard.actors.gateway.sns.calls import SnsCall
from blizzard.actors.gateway.sns.topics import Topics
from blizzard.wire import commands
from blizzard.wire.errors import InvalidArgument, NotSubscribed, QueueNotFound, TopicNotFound
from blizzard.wire.filters import FILTERS_MAX
from blizzard.wire.limits import SUBSCRIPTIONS_MAX
from blizzard.wire.sns import names
from blizzard.wire.sns.errors import SnsError, invalid
from blizzard.wire.sns.query import Entries, Result, check_returnable
from blizzard.wire.sns.subscription_attributes import (
    NEW_SUBSCRIPTION,
    Report,
    SubscriptionChanges,
    attributes_of,
    parse_subscription_changes,
)
from blizzard.wire.sqs.names import is_fifo, name_in_arn

# The call that began the last replay. Its retry must not begin another.
_REPLAY_CALL_KEY = "gateway.replay_call"


async def subscribe(topics: Topics, call: SnsCall) -> Result:
    topic, protocol = call.topic(), call.form.required("Protocol")
    if protocol != "sqs":
        raise invalid(
            f"Blizzard delivers only to its own queues, not by the Protocol {protocol!r:.40}. "
            "Subscribe a queue with the Protocol sqs, and have a worker read it."
        )
    queue = name_in_arn("Endpoint", call.form.required("Endpoint"))
    call.grants.check_subscribe(topic)
    call.grants.check_queue(queue)
    if is_fifo(queue) and not is_fifo(topic):
        raise invalid("FIFO SQS Queues can not be subscribed to standard SNS topics.")
    given = call.form.pairs("Attributes.entry", "key", "value")
    changes = await _checked_changes(topics, call, given, NEW_SUBSCRIPTION | {"topic": topic})
    command = commands.Subscribe(
        topic,
        queue,
        **NEW_SUBSCRIPTION | changes.fields,
        metadata=changes.metadata,
        since=changes.since,
        until=changes.until,
    )
    try:
        is_new = await _within_limits(topics, command)
    except QueueNotFound:
        raise invalid(f"the Endpoint's queue {queue} does not exist; create it first.") from None
    report = await topics.subscription(topic, queue)
    topics.replays.attend_to(report)
    if not is_new and not parse_subscription_changes(given, report).are_met_by(report):
        raise invalid("Attributes Reason: Subscription already exists with different attributes")
    return {"SubscriptionArn": names.subscription_arn(call.region, topic, queue)}


async def unsubscribe(topics: Topics, call: SnsCall) -> Result:
    with suppress(TopicNotFound, NotSubscribed):
        report = await _find(topics, call)
        await topics.command(commands.Unsubscribe(report["topic"], report["queue"]))
    return {}


async def get_attributes(topics: Topics, call: SnsCall) -> Result:
    report = await _find(topics, call)
    topics.replays.attend_to(report)
    return {"Attributes": Entries(attributes_of(call.region, report))}


async def set_attributes(topics: Topics, call: SnsCall) -> Result:
    report = await _find(topics, call)
    topic, queue = report["topic"], report["queue"]
    attribute, text = call.form.required("AttributeName"), call.form.get("AttributeValue", "")
    check_returnable(attribute, text)
    changes = await _checked_changes(topics, call, {attribute: text}, report)
    if changes.since is not None:
        if not call.retry_id or report["metadata"].get(_REPLAY_CALL_KEY) != call.retry_id:
            metadata = changes.metadata | {_REPLAY_CALL_KEY: call.retry_id}
            await topics.command(
                commands.StartReplay(topic, queue, changes.since, changes.until, {**metadata})
            )
    elif attribute == "ReplayPolicy" and report["state"] != "live":
        raise invalid(
            f"the subscription is {report['state']}, so its ReplayPolicy stays. One with no "
            "EndingPoint makes a paused subscription live, and Unsubscribe ends a replay."
        )
    else:
        command = commands.ConfigureSubscription(
            topic, queue, **changes.fields, metadata=dict(changes.metadata)
        )
        await _within_limits(topics, command)
    topics.replays.attend_to(await topics.subscription(topic, queue))
    return {}


async def _find(topics: Topics, call: SnsCall) -> Report:
    topic, id = names.parse_subscription_arn(call.form.required("SubscriptionArn"))
    call.grants.check_subscribe(topic)
    async for each in topics.subscriptions(topic):
        if names.subscription_id(topic, each["queue"]) == id:
            note_outcome(queue=each["queue"])
            call.grants.check_queue(each["queue"])
            return await topics.subscription(topic, each["queue"])
    raise NotSubscribed("Subscription does not exist; ListSubscriptionsByTopic has those that do.")


async def _checked_changes(
    topics: Topics, call: SnsCall, given: dict[str, str], current: Report
) -> SubscriptionChanges:
    changes = parse_subscription_changes(given, current)
    if fallback := changes.fields.get("fallback"):
        call.grants.check_queue(fallback)
    if changes.since is not None:
        topic = await topics.describe(current["topic"])
        if not topic.report["retention"]:
            raise invalid("a ReplayPolicy needs an archive; set the topic's ArchivePolicy first.")
    return changes


async def _within_limits(
    topics: Topics, command: commands.Subscribe | commands.ConfigureSubscription
) -> bool:
    """The master has one error for every limit, and SNS has its own for two of them."""
    try:
        return bool(await topics.command(command))
    except InvalidArgument as error:
        others = [
            each["where"]
            async for each in topics.subscriptions(command.topic)
            if each["queue"] != command.queue
        ]
        if len(others) >= SUBSCRIPTIONS_MAX:
            raise SnsError("SubscriptionLimitExceeded", str(error)) from None
        if command.where and sum(map(bool, others)) >= FILTERS_MAX:
            raise SnsError("FilterPolicyLimitExceeded", str(error)) from None
        raise
