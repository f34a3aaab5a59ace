"""Holds the master to a plain statement of what a queue should do."""
