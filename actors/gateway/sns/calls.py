"""An SNS call as the actions see it."""

from typing import NamedTuple

from blizzard.actors.gateway.access.grants import Grants
from blizzard.actors.gateway.action_log import Author
from blizzard.actors.gateway.flags import Flags
from blizzard.wire.sns import names
from blizzard.wire.sns.query import Form


class SnsCall(NamedTuple):
    action: str
    form: Form
    region: str
    grants: Grants
    retry_id: str
    """The same in each of an SDK's retries of one call, or empty."""
    flags: Flags
    author: Author

    def topic(self, parameter: str = "TopicArn") -> str:
        """The name of the topic that the call is about, which its key must have."""
        name = names.topic_in_arn(parameter, self.form.required(parameter))
        self.grants.check_topic(name)
        return name
