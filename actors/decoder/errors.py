"""What stops a decoder, other than a malformed record."""

from blizzard.wire.errors import BlizzardError


class BadConfig(BlizzardError):
    """The stream config cannot be read, or asks for something that is not supported."""


class UnreadableInput(BlizzardError):
    """A file of change records cannot be opened, or is not text."""


class SinkFailed(BlizzardError):
    """Rows cannot be stored where they were meant to go."""


class SourceFailed(BlizzardError):
    """The stream cannot be read, and waiting will not help."""


class MissingLibrary(BlizzardError):
    """The config or the options need an extra that is not installed."""
