"""The operator's choices that change what SQS and SNS answer."""

from typing import NamedTuple


class Flags(NamedTuple):
    uuid_ids: bool = False
    encrypted_disks: bool = False
