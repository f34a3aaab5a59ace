"""The errors of SNS."""

_STATUSES = {
    "AuthorizationError": 403,
    "FilterPolicyLimitExceeded": 403,
    "SubscriptionLimitExceeded": 403,
    "NotFound": 404,
    "ResourceNotFound": 404,
    "Throttled": 429,
    "ServiceUnavailable": 503,
}


class SnsError(Exception):
    def __init__(self, code: str, text: str) -> None:
        super().__init__(text)
        self.code = code
        self.status = _STATUSES.get(code, 400)


def invalid(text: str) -> SnsError:
    return SnsError("InvalidParameter", f"Invalid parameter: {text}")
