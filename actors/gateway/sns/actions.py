"""Routes each SNS request to its action, and turns whatever goes wrong into SNS's error."""

from collections.abc import Awaitable, Callable
from contextlib import suppress

from msgspec import json

from blizzard.actors.gateway.action_log import logged
from blizzard.actors.gateway.sns import listing, managing, publishing, subscribing
from blizzard.actors.gateway.sns.calls import SnsCall
from blizzard.actors.gateway.sns.topics import Topics
from blizzard.wire import errors
from blizzard.wire.sns.errors import SnsError, invalid
from blizzard.wire.sns.query import Form, Result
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

# The traffic of messages is too much to log.
_UNLOGGED = _READS | {"Publish", "PublishBatch"}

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
        if call.action in _UNLOGGED:
            return await _checked(topics, call)
        about = _about(call.form)
        return await logged(call.action, call.author, about, lambda: _checked(topics, call))
    except SqsError as error:
        # From the checks that the two services share.
        raise invalid(error.text) from None
    except errors.BlizzardError as error:
        code = _CODES.get(type(error), "ServiceUnavailable")
        if code == "NotFound" and "ResourceArn" in call.form:
            code = "ResourceNotFound"
        raise SnsError(code, str(error)) from None


def _checked(topics: Topics, call: SnsCall) -> Awaitable[Result]:
    if call.action not in _READS:
        call.grants.check_may_change(call.action)
    return ACTIONS[call.action](topics, call)


def _about(form: Form) -> dict[str, str]:
    """From a form that is still unchecked, since refusals are logged too."""
    arn = form.get("TopicArn") or form.get("ResourceArn") or form.get("SubscriptionArn", "")
    about = {"topic": _name_in(arn) or form.get("Name", "")}
    # Any other kind of endpoint may hold a password.
    if form.get("Protocol") == "sqs":
        about["queue"] = _name_in(form.get("Endpoint", ""))
    with suppress(SnsError):
        attributes = form.pairs("Attributes.entry", "key", "value")
        if "AttributeName" in form:
            attributes[form["AttributeName"]] = form.get("AttributeValue", "")
        changes = {
            "attributes": attributes,
            "tags": form.pairs("Tags.member", "Key", "Value"),
            "tag_keys": [each.get("") for each in form.listed("TagKeys.member")],
        }
        about |= {name: json.encode(each).decode() for name, each in changes.items() if each}
    return about


def _name_in(arn: str) -> str:
    return "".join(arn.split(":")[5:6])
