"""Calls in Amazon's Query protocol: those of SNS and STS, and of SQS clients that are too old."""

from blizzard.actors.gateway.access.callers import Caller, Callers
from blizzard.actors.gateway.flags import Flags
from blizzard.actors.gateway.http.exchange import HttpReply, HttpRequest, Refusal, new_request_id
from blizzard.actors.gateway.retries import retry_id
from blizzard.actors.gateway.sns.actions import ACTIONS, perform
from blizzard.actors.gateway.sns.calls import SnsCall
from blizzard.actors.gateway.sns.topics import Topics
from blizzard.wire.sns.errors import SnsError
from blizzard.wire.sns.limits import REQUEST_BYTES_MAX
from blizzard.wire.sns.query import Form, Result, error_xml, parse_form, result_xml
from blizzard.wire.sqs.names import ACCOUNT

_SERVICES = {"2010-03-31": "sns", "2011-06-15": "sts", "2012-11-05": "sqs"}
_NAMESPACES = {
    "sns": "http://sns.amazonaws.com/doc/2010-03-31/",
    "sts": "https://sts.amazonaws.com/doc/2011-06-15/",
    "sqs": "http://queue.amazonaws.com/doc/2012-11-05/",
}
_IDENTITY = "GetCallerIdentity"
_UPGRADE = (
    "Blizzard speaks the JSON protocol of SQS, not the older Query protocol; upgrade the SDK "
    "(botocore to 1.34.90 or later, kombu to 5.3.4 or later)."
)


class QueryService:
    body_bytes_max = REQUEST_BYTES_MAX

    def __init__(self, topics: Topics, callers: Callers, flags: Flags) -> None:
        self._topics = topics
        self._callers = callers
        self._flags = flags

    def admit(self, request: HttpRequest) -> None:
        self._callers.admit(request, tuple(_NAMESPACES))

    async def answer(self, request: HttpRequest, body: bytes) -> HttpReply:
        caller = self._callers.identify(request, body)
        service, action, request_id = "sns", "", new_request_id()
        try:
            form = parse_form(body)
            action = form.get("Action", "")
            service = _service_of(form, caller)
            if service == "sns":
                retry = retry_id(caller.access_key, caller.invocation_id, body)
                call = SnsCall(
                    action, form, caller.region, caller.grants, retry, self._flags, caller.author
                )
                result = await perform(self._topics, call)
            elif service == "sts":
                result = _identity(action, caller)
            else:
                raise SnsError("InvalidAction", _UPGRADE)
            status, xml = 200, result_xml(_NAMESPACES[service], action, result, request_id)
        except SnsError as error:
            status = error.status
            xml = error_xml(_NAMESPACES[service], status, error.code, str(error), request_id)
        is_known = service != "sqs" and (action in ACTIONS or action == _IDENTITY)
        return _reply(status, xml, request_id, action if is_known else "")

    def refusal_reply(self, refusal: Refusal) -> HttpReply:
        request_id = new_request_id()
        xml = error_xml(_NAMESPACES["sns"], refusal.status, refusal.code, str(refusal), request_id)
        return _reply(refusal.status, xml, request_id, "")


def _service_of(form: Form, caller: Caller) -> str:
    service = _SERVICES.get(form.get("Version", "")) or caller.service
    if not service:
        action = form.get("Action")
        return "sns" if action in ACTIONS else "sts" if action == _IDENTITY else "sqs"
    if caller.service not in ("", service):
        raise Refusal(
            403,
            "SignatureDoesNotMatch",
            f"the call is signed for {caller.service}; sign it for {service}",
        )
    return service


def _identity(action: str, caller: Caller) -> Result:
    if action != _IDENTITY:
        raise SnsError(
            "InvalidAction",
            f"Of STS, Blizzard has only {_IDENTITY}. It has no roles; use an access key.",
        )
    user = f"user/{caller.access_key}" if caller.access_key else "root"
    arn = f"arn:aws:iam::{ACCOUNT}:{user}"
    return {"UserId": caller.access_key or ACCOUNT, "Account": ACCOUNT, "Arn": arn}


def _reply(status: int, xml: bytes, request_id: str, action: str) -> HttpReply:
    headers = {"Content-Type": "text/xml; charset=utf-8", "x-amzn-RequestId": request_id}
    return HttpReply(status, headers, xml, action)
