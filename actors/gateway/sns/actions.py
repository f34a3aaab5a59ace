"""Routes each SNS request to its action, and turns whatever goes wrong into SNS's error."""

from collections.abc import Awaitable, Callable

from blizzard.actors.gateway.sns import listing, managing, publishing, subscribing
from blizzard.actors.gateway.sns.calls import SnsCall
from blizzard.actors.gateway.sns.topics import Topics
from blizzard.wire import errors
from blizzard.wire.sns.errors import SnsError, invalid
from blizzard.wire.sns.query import Result
from blizzard.wire.sqs.errors import SqsError

ACTIONS: dict[str, Callable[[Topics, SnsCall], Awaitable[Result]]] = {
    "CreateTopic": managing.create,
    "DeleteTopic": managing.delete,
    "GetTopicAttributes": managing.get_attributes,
    "SetTopicAttributes": managing.set_attributes,
    "TagResource": managing.tag,
    "UntagResource": managing.untag,
    "ListTagsForResource": managing.list_tags,
    "ListTopics": listing.list_topics,
    "ListSubscriptions": listing.list_subscriptions,
    "ListSubscriptionsByTopic": listing.list_subscriptions_of_topic,
    "Subscribe": subscribing.subscribe,
    "Unsubscribe": subscribing.unsubscribe,
    "GetSubscriptionAttributes": subscribing.get_attributes,
    "SetSubscriptionAttributes": subscribing.set_attributes,
    "Publish": publishing.publish,
    "PublishBatch": publishing.publish_batch,
}

_READS = frozenset(
    {
        "GetTopicAttributes",
        "GetSubscriptionAttributes",
        "ListTagsForResource",
        "ListTopics",
        "ListSubscriptions",
        "ListSubscriptionsByTopic",
    }
)

# SNS's code for each error. Any other error is reported as an outage, which SDKs retry.
_CODES: dict[type[errors.BlizzardError], str] = {
    errors.TopicNotFound: "NotFound",
    errors.NotSubscribed: "NotFound",
    errors.QueueNotFound: "NotFound",
    errors.InvalidArgument: "InvalidParameter",
    errors.MessageTooLarge: "InvalidParameter",
    errors.QueueConflict: "InvalidState",
    errors.QueueFull: "Throttled",
    errors.NotAllowed: "AuthorizationError",
}


async def perform(topics: Topics, call: SnsCall) -> Result:
    if call.action not in ACTIONS:
        raise SnsError(
            "InvalidAction",
            f"Blizzard has no action {call.action!r:.80}. It has topics that deliver to its "
            f"queues, with no confirmations or permissions: {', '.join(ACTIONS)}.",
        )
    try:
        if call.action not in _READS:
            call.grants.check_may_change(call.action)
        return await ACTIONS[call.action](topics, call)
    except SqsError as error:
        # From the checks that the two services share.
        raise invalid(error.text) from None
    except errors.BlizzardError as error:
        code = _CODES.get(type(error), "ServiceUnavailable")
        if code == "NotFound" and "ResourceArn" in call.form:
            code = "ResourceNotFound"
        raise SnsError(code, str(error)) from None
