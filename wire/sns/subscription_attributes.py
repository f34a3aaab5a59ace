"""A subscription's attributes, as the fields that the master keeps."""

from dataclasses import dataclass, field
from typing import Any

from blizzard.wire.errors import InvalidArgument
from blizzard.wire.sns import names, values
from blizzard.wire.sns.envelope import ENVELOPED
from blizzard.wire.sns.errors import invalid
from blizzard.wire.sqs.names import ACCOUNT, name_in_arn, queue_arn
from blizzard.wire.sqs.protections import same_json
from blizzard.wire.topics import as_policy

Report = dict[str, Any]

NEW_SUBSCRIPTION: Report = {"where": "", "scope": "headers", "fallback": "", "mark": ENVELOPED}
_SCOPES = {"MessageAttributes": "headers", "MessageBody": "body"}
_TARGET = "deadLetterTargetArn"


@dataclass
class SubscriptionChanges:
    fields: dict[str, Any] = field(default_factory=dict)
    metadata: dict[str, str] = field(default_factory=dict)
    since: float | None = None
    until: float | None = None

    def are_met_by(self, report: Report) -> bool:
        return all((report[name] or "") == text for name, text in self.fields.items()) and all(
            same_json(report["metadata"].get(key, ""), text) for key, text in self.metadata.items()
        )


def parse_subscription_changes(attributes: dict[str, str], current: Report) -> SubscriptionChanges:
    changes = SubscriptionChanges()
    for name, text in attributes.items():
        if name == "RawMessageDelivery":
            is_raw = values.choice(name, text, "true", "false") == "true"
            changes.fields["mark"] = "" if is_raw else ENVELOPED
        elif name == "RedrivePolicy":
            changes.fields["fallback"] = _fallback(text)
        elif name in ("DeliveryPolicy", "ReplayPolicy"):
            policy = values.json_object(name, values.short_text(name, text))
            changes.metadata[values.METADATA_PREFIX + name] = text if policy else ""
            if policy and name == "ReplayPolicy":
                changes.since, changes.until = _replay_bounds(policy)
        elif name == "SubscriptionRoleArn":
            if text:
                raise invalid(f"{name} is for Firehose, which Blizzard lacks; leave it out.")
        elif name not in ("FilterPolicy", "FilterPolicyScope"):
            raise invalid(f"{name!r:.80} is not an attribute of a subscription that can be set.")
    if "FilterPolicy" in attributes or "FilterPolicyScope" in attributes:
        changes.fields |= _filter(attributes, current)
    return changes


def summary_of(region: str, report: Report) -> dict[str, str]:
    return {
        "SubscriptionArn": names.subscription_arn(region, report["topic"], report["queue"]),
        "TopicArn": names.topic_arn(region, report["topic"]),
        "Owner": ACCOUNT,
        "Protocol": "sqs",
        "Endpoint": queue_arn(region, report["queue"]),
    }


def attributes_of(region: str, report: Report) -> dict[str, str]:
    found = values.stored_in(report["metadata"]) | summary_of(region, report)
    found |= {
        "RawMessageDelivery": "false" if report["mark"] == ENVELOPED else "true",
        "PendingConfirmation": "false",
        "ConfirmationWasAuthenticated": "true",
    }
    if report["where"]:
        found["FilterPolicy"] = report["where"]
        [found["FilterPolicyScope"]] = (key for key in _SCOPES if _SCOPES[key] == report["scope"])
    if report["fallback"]:
        found["RedrivePolicy"] = values.as_json({_TARGET: queue_arn(region, report["fallback"])})
    if report["state"] == "replaying":
        found["ReplayStatus"] = "In progress"
    elif "ReplayPolicy" in found:
        found["ReplayStatus"] = "Completed"
    return found


def _filter(attributes: dict[str, str], current: Report) -> dict[str, str]:
    """Both fields, even if one was given: each is valid only beside the other."""
    scope = current["scope"]
    if "FilterPolicyScope" in attributes:
        given = attributes["FilterPolicyScope"] or "MessageAttributes"
        scope = _SCOPES[values.choice("FilterPolicyScope", given, *_SCOPES)]
    text = attributes.get("FilterPolicy", str(current["where"]))
    policy = values.json_object("FilterPolicy", text)
    try:
        return {"where": as_policy(policy, scope), "scope": scope}
    except InvalidArgument as error:
        raise invalid(f"FilterPolicy: {error}.") from None


def _fallback(text: str) -> str:
    policy = values.json_object("RedrivePolicy", text)
    if policy and policy.keys() != {_TARGET}:
        raise values.bad_value("RedrivePolicy", f"only {_TARGET}")
    return name_in_arn(_TARGET, policy[_TARGET]) if policy else ""


def _replay_bounds(policy: dict[str, Any]) -> tuple[float, float | None]:
    if policy.get("PointType") != "Timestamp" or (
        policy.keys() - {"EndingPoint"} != {"PointType", "StartingPoint"}
    ):
        raise values.bad_value(
            "ReplayPolicy", "the PointType Timestamp, a StartingPoint, and perhaps an EndingPoint"
        )
    since = values.parse_time("StartingPoint", policy["StartingPoint"])
    if policy.get("EndingPoint") is None:
        return since, None
    until = values.parse_time("EndingPoint", policy["EndingPoint"])
    if until < since:
        raise invalid("the ReplayPolicy's EndingPoint must not be before its StartingPoint.")
    return since, until
