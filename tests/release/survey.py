"""What a cluster holds, as JSON, through public calls that change nothing.

The release's answers are a fixture's manifest, and today's code must give the same.
"""

import dataclasses
import json

import blizzard

from .gateway_calls import arn

ALL = 10_000


def survey_queues(client, names):
    return {name: _queue(client.queue(name)) for name in names}


def survey_tracking(client, ids):
    return {id: _tracking(client, id) for id in ids}


def survey_sqs(gateway, names):
    return {
        name: {
            **gateway.sqs("GetQueueAttributes", name, AttributeNames=["All"]),
            **gateway.sqs("ListQueueTags", name),
            **gateway.sqs("ListMessageMoveTasks", SourceArn=arn(name), MaxResults=10),
        }
        for name in names
    }


def describe_message(message):
    return {
        "id": message.id,
        "queue": message.queue,
        "body": _text(message.body),
        "key": message.key,
        # A list, so that an extra header is a difference.
        "headers": [[name, _text(value)] for name, value in sorted(message.headers.items())],
        "attempts": message.attempts,
        "error": message.error,
    }


def _queue(queue):
    stats = json.loads(json.dumps(queue.stats()))
    del stats["oldest_age"]
    return {"stats": stats, "messages": list(map(describe_message, queue.peek(ALL)))}


def _tracking(client, id):
    try:
        tracking = client.track(id)
    except blizzard.MessageNotFound:
        return None
    return dataclasses.asdict(tracking) | {"nodes": sorted(tracking.nodes)}


def _text(value):
    """Tells bytes from a string."""
    return repr(value) if isinstance(value, bytes) else f"text {value}"
