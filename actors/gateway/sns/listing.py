"""The lists of topics and of subscriptions, a page at a time."""

import re

from blizzard.actors.gateway.sns.calls import SnsCall
from blizzard.actors.gateway.sns.topics import Topics
from blizzard.wire.sns import limits, names
from blizzard.wire.sns.errors import invalid
from blizzard.wire.sns.query import Result
from blizzard.wire.sns.subscription_attributes import summary_of

_TOKEN = re.compile(r"after:([A-Za-z0-9_.-]{0,200}):([A-Za-z0-9_.-]{0,205})")


async def list_topics(topics: Topics, call: SnsCall) -> Result:
    found: list[Result] = []
    last, _ = _after(call)
    async for name in topics.names(last):
        if call.grants.has_topic(name):
            if len(found) == limits.PAGE_SIZE:
                return {"Topics": found, "NextToken": f"after:{last}:"}
            found.append({"TopicArn": names.topic_arn(call.region, name)})
            last = name
    return {"Topics": found}


async def list_subscriptions(topics: Topics, call: SnsCall) -> Result:
    return await _subscriptions(topics, call, "")


async def list_subscriptions_of_topic(topics: Topics, call: SnsCall) -> Result:
    return await _subscriptions(topics, call, call.topic())


async def _subscriptions(topics: Topics, call: SnsCall, topic: str) -> Result:
    found: list[Result] = []
    last = _after(call)
    async for each in topics.subscriptions(topic, last):
        if call.grants.has_topic(each["topic"]) and call.grants.has_queue(each["queue"]):
            if len(found) == limits.PAGE_SIZE:
                return {"Subscriptions": found, "NextToken": f"after:{':'.join(last)}"}
            found.append(summary_of(call.region, each))
            last = each["topic"], each["queue"]
    return {"Subscriptions": found}


def _after(call: SnsCall) -> tuple[str, str]:
    token = _TOKEN.fullmatch(call.form.get("NextToken") or "after::")
    if token is None:
        raise invalid("NextToken must be one that an earlier page gave.")
    return token[1], token[2]
