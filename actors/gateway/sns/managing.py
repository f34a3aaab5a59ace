"""The actions on whole topics."""

from collections.abc import Callable
from contextlib import suppress

from blizzard.actors.gateway.sns.calls import SnsCall
from blizzard.actors.gateway.sns.topics import Topics
from blizzard.wire import commands
from blizzard.wire.errors import QueueConflict, TopicNotFound
from blizzard.wire.sns import names
from blizzard.wire.sns.errors import SnsError, invalid
from blizzard.wire.sns.query import Entries, Result, check_returnable
from blizzard.wire.sns.topic_attributes import parse_topic_changes
from blizzard.wire.sqs.limits import TAGS_MAX
from blizzard.wire.sqs.tags import TAGS_KEY, decode_tags, encode_tags

Tags = dict[str, str]


async def create(topics: Topics, call: SnsCall) -> Result:
    name = call.form.required("Name")
    names.check_new_name(name)
    call.grants.check_topic(name)
    if call.form.get("DataProtectionPolicy"):
        raise invalid("Blizzard would not enforce a DataProtectionPolicy; leave it out.")
    given = {"FifoTopic": "false"} | call.form.pairs("Attributes.entry", "key", "value")
    changes = parse_topic_changes(name, given, call.flags.encrypted_disks)
    tags = call.form.pairs("Tags.member", "Key", "Value")
    metadata = changes.metadata | ({TAGS_KEY: _encoded(tags)} if tags else {})
    # Only the attributes that were given have to agree with an existing topic's.
    with suppress(QueueConflict):
        await topics.change(commands.CreateTopic(name, changes.settings, metadata))
    if not (await topics.describe(name)).agrees_with(changes):
        raise invalid("Attributes Reason: Topic already exists with different attributes")
    return {"TopicArn": names.topic_arn(call.region, name)}


async def delete(topics: Topics, call: SnsCall) -> Result:
    name = call.topic()
    call.grants.check_unlimited(call.action)
    with suppress(TopicNotFound):
        if (await topics.describe(name)).report["retention"]:
            raise SnsError(
                "InvalidState", "The topic has an archive; set its ArchivePolicy to {} first."
            )
        await topics.change(commands.DeleteTopic(name))
    return {}


async def get_attributes(topics: Topics, call: SnsCall) -> Result:
    topic = await topics.describe(call.topic())
    return {"Attributes": Entries(topic.attributes(call.region))}


async def set_attributes(topics: Topics, call: SnsCall) -> Result:
    name = call.topic()
    call.grants.check_unlimited(call.action)
    attribute, text = call.form.required("AttributeName"), call.form.get("AttributeValue", "")
    check_returnable(attribute, text)
    changes = parse_topic_changes(name, {attribute: text}, call.flags.encrypted_disks)
    await topics.change(commands.ConfigureTopic(name, changes.settings, dict(changes.metadata)))
    return {}


async def list_tags(topics: Topics, call: SnsCall) -> Result:
    tags = decode_tags((await topics.describe(call.topic("ResourceArn"))).report["metadata"])
    return {"Tags": [{"Key": key, "Value": value} for key, value in tags.items()]}


async def tag(topics: Topics, call: SnsCall) -> Result:
    added = call.form.pairs("Tags.member", "Key", "Value")
    return await _retag(topics, call, lambda tags: tags | added)


async def untag(topics: Topics, call: SnsCall) -> Result:
    gone = {item.get("") for item in call.form.listed("TagKeys.member")}
    return await _retag(
        topics, call, lambda tags: {key: tags[key] for key in tags if key not in gone}
    )


async def _retag(topics: Topics, call: SnsCall, edit: Callable[[Tags], Tags]) -> Result:
    name = call.topic("ResourceArn")
    call.grants.check_unlimited(call.action)
    while True:
        metadata = (await topics.describe(name)).report["metadata"]
        text, expected = _encoded(edit(decode_tags(metadata))), metadata.get(TAGS_KEY)
        # A conflict means that another caller's change went through.
        with suppress(QueueConflict):
            await topics.change(
                commands.ConfigureTopic(name, {}, {TAGS_KEY: text}, {TAGS_KEY: expected})
            )
            return {}


def _encoded(tags: Tags) -> str:
    if len(tags) > TAGS_MAX:
        raise SnsError("TagLimitExceeded", f"A topic has at most {TAGS_MAX} tags; remove some.")
    return encode_tags(tags)
