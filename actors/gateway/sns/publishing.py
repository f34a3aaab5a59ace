"""Publish, and its batch."""

from blizzard.actors.gateway.sns.calls import SnsCall
from blizzard.actors.gateway.sns.topics import Topics
from blizzard.wire.sns import messages
from blizzard.wire.sns.errors import SnsError, invalid
from blizzard.wire.sns.query import Result
from blizzard.wire.sns.topic_attributes import TopicDescription


async def publish(topics: Topics, call: SnsCall) -> Result:
    if call.form.get("PhoneNumber"):
        raise invalid("Blizzard sends no SMS; publish to a TopicArn, not a PhoneNumber.")
    topic = await _topic(topics, call, "TargetArn" if call.form.get("TargetArn") else "TopicArn")
    message = messages.check(topic, call.form, call.retry_id)
    if message.size > topic.message_bytes_max:
        raise invalid(f"Message too long: {_too_long(topic, message.size)}")
    [id] = await topics.publish(topic.name, [messages.prepare(topic, message)])
    return messages.published_result(topic, id)


async def publish_batch(topics: Topics, call: SnsCall) -> Result:
    topic = await _topic(topics, call, "TopicArn")
    checked = {
        entry["Id"]: messages.check(topic, entry, call.retry_id and f"{call.retry_id}{index}")
        for index, entry in enumerate(messages.checked_batch(call.form))
    }
    if (size := sum(each.size for each in checked.values())) > topic.message_bytes_max:
        raise SnsError("BatchRequestTooLong", f"The batch is too long: {_too_long(topic, size)}")
    sound, failed = {}, []
    for id, each in checked.items():
        try:
            sound[id] = messages.prepare(topic, each)
        except SnsError as error:
            why = {"Code": error.code, "Message": str(error), "SenderFault": "true"}
            failed.append({"Id": id, **why})
    published = await topics.publish(topic.name, list(sound.values())) if sound else []
    successful = [
        {"Id": id, **messages.published_result(topic, published_id)}
        for id, published_id in zip(sound, published, strict=True)
    ]
    return {"Successful": successful, "Failed": failed}


async def _topic(topics: Topics, call: SnsCall, parameter: str) -> TopicDescription:
    name = call.topic(parameter)
    call.grants.check_publish(name)
    return await topics.describe_cached(name)


def _too_long(topic: TopicDescription, size: int) -> str:
    return (
        f"it is {size} bytes with its attributes, and the topic's MaximumMessageSize is "
        f"{topic.message_bytes_max}."
    )
