"""The operations on whole queues."""

from collections.abc import Callable
from contextlib import suppress

from blizzard.actors.gateway.access.grants import EVERYTHING
from blizzard.actors.gateway.action_log import note_outcome
from blizzard.actors.gateway.sqs.calls import SqsCall
from blizzard.actors.gateway.sqs.cluster import Cluster
from blizzard.wire import commands
from blizzard.wire.errors import QueueConflict, QueueNotFound
from blizzard.wire.sqs import limits, names, shapes
from blizzard.wire.sqs.batches import Result
from blizzard.wire.sqs.errors import SqsError, invalid, missing
from blizzard.wire.sqs.queue_attributes import NEW_QUEUE_SETTINGS, Changes, parse_changes
from blizzard.wire.sqs.tags import TAGS_KEY, decode_tags, encode_tags

Tags = dict[str, str]

_TOKEN_PREFIX = "after:"


async def create(cluster: Cluster, call: SqsCall, request: shapes.CreateQueue) -> Result:
    name = request.queue_name
    names.check_new_name(name)
    given = {"FifoQueue": "false"} | (request.attributes or {})
    changes = await _checked_changes(cluster, call, name, given)
    metadata = changes.metadata | ({TAGS_KEY: encode_tags(request.tags)} if request.tags else {})
    # Only the attributes that were given have to agree with an existing queue's.
    with suppress(QueueConflict):
        settings = NEW_QUEUE_SETTINGS | changes.settings
        await cluster.change(commands.CreateQueue(name, settings, metadata))
    if not (await cluster.describe(name)).agrees_with(changes):
        raise SqsError("QueueNameExists", f"The queue {name} exists with other attributes.")
    return {"QueueUrl": names.queue_url(call.endpoint, name)}


async def get_url(cluster: Cluster, call: SqsCall, request: shapes.GetQueueUrl) -> Result:
    queue = await cluster.describe(names.existing_name(request.queue_name))
    return {"QueueUrl": names.queue_url(call.endpoint, queue.name)}


async def list_all(cluster: Cluster, call: SqsCall, request: shapes.ListQueues) -> Result:
    after, size = _bounds(request)
    # One more than is wanted shows whether another page follows.
    limit = size + 1 if size and call.grants is EVERYTHING else None
    found = await cluster.names(request.queue_name_prefix or "", after, limit)
    if call.grants is not EVERYTHING:
        found = list(filter(call.grants.has_queue, found))
    page = _page(call, "QueueUrls", found, size)
    return page if page["QueueUrls"] else {}


async def list_sources(
    cluster: Cluster, call: SqsCall, request: shapes.ListDeadLetterSourceQueues
) -> Result:
    target = await cluster.describe(names.name_in_url(request.queue_url))
    found = [each["name"] for each in await cluster.queues() if each["dead_queue"] == target.name]
    after, size = _bounds(request)
    return _page(call, "queueUrls", [name for name in found if name > after], size)


async def get_attributes(
    cluster: Cluster, call: SqsCall, request: shapes.GetQueueAttributes
) -> Result:
    queue = await cluster.describe(names.name_in_url(request.queue_url))
    attributes = queue.attributes(call.region, request.attribute_names or [])
    return {"Attributes": attributes} if attributes else {}


async def set_attributes(
    cluster: Cluster, call: SqsCall, request: shapes.SetQueueAttributes
) -> Result:
    name = names.name_in_url(request.queue_url)
    changes = await _checked_changes(cluster, call, name, request.attributes)
    await cluster.change(commands.Configure(name, changes.settings, dict(changes.metadata)))
    return {}


async def purge(cluster: Cluster, _call: SqsCall, request: shapes.OnQueue) -> Result:
    note_outcome(cancelled=await cluster.client.queue(names.name_in_url(request.queue_url)).purge())
    return {}


async def delete(cluster: Cluster, _call: SqsCall, request: shapes.OnQueue) -> Result:
    await cluster.change(commands.DeleteQueue(names.name_in_url(request.queue_url)))
    return {}


async def list_tags(cluster: Cluster, _call: SqsCall, request: shapes.OnQueue) -> Result:
    queue = await cluster.describe(names.name_in_url(request.queue_url))
    tags = decode_tags(queue.report["metadata"])
    return {"Tags": tags} if tags else {}


async def tag(cluster: Cluster, _call: SqsCall, request: shapes.TagQueue) -> Result:
    if not request.tags:
        raise missing("Tags")
    return await _retag(cluster, request, lambda tags: tags | request.tags)


async def untag(cluster: Cluster, _call: SqsCall, request: shapes.UntagQueue) -> Result:
    if not request.tag_keys:
        raise invalid("TagKeys must name at least one tag.")
    gone = set(request.tag_keys)
    return await _retag(
        cluster, request, lambda tags: {key: tags[key] for key in tags if key not in gone}
    )


async def refuse_permissions(_cluster: Cluster, call: SqsCall, _request: shapes.Shape) -> Result:
    raise SqsError(
        "UnsupportedOperation",
        f"Blizzard does not act on access policies, so it would not enforce {call.operation}; "
        "the gateway's access keys decide who may call it.",
    )


async def _retag(cluster: Cluster, request: shapes.OnQueue, edit: Callable[[Tags], Tags]) -> Result:
    name = names.name_in_url(request.queue_url)
    while True:
        metadata = (await cluster.describe(name)).report["metadata"]
        text, expected = encode_tags(edit(decode_tags(metadata))), metadata.get(TAGS_KEY)
        # A conflict means that another caller's change went through.
        with suppress(QueueConflict):
            await cluster.change(
                commands.Configure(name, {}, {TAGS_KEY: text}, {TAGS_KEY: expected})
            )
            return {}


async def _checked_changes(
    cluster: Cluster, call: SqsCall, source: str, attributes: dict[str, str]
) -> Changes:
    changes = parse_changes(source, attributes, call.flags.encrypted_disks)
    if name := changes.settings.get("dead_queue"):
        call.grants.check_queue(name)
        try:
            target = await cluster.describe(name)
        except QueueNotFound:
            raise invalid(f"The dead-letter target {name} does not exist.") from None
        if not target.takes_dead_letters_of(source):
            raise invalid(f"The RedriveAllowPolicy of {name} does not allow {source}.")
    return changes


def _bounds(request: shapes.Page) -> tuple[str, int]:
    """The name that the page comes after, and its size, which is 0 for no limit."""
    token = request.next_token or _TOKEN_PREFIX
    if not token.startswith(_TOKEN_PREFIX):
        raise invalid("NextToken must be one that an earlier page gave.")
    size = shapes.in_range("MaxResults", request.max_results, 1, limits.LIST_RESULTS_MAX, 0)
    return token.removeprefix(_TOKEN_PREFIX), size


def _page(call: SqsCall, key: str, found: list[str], size: int) -> Result:
    size = size or len(found)
    page: Result = {key: [names.queue_url(call.endpoint, name) for name in found[:size]]}
    if size < len(found):
        page["NextToken"] = _TOKEN_PREFIX + found[size - 1]
    return page
