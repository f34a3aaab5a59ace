"""The `blizzard` command."""
