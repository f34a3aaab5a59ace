"""The systems under test. Each has a `start(directory)` that gives a way to connect."""
