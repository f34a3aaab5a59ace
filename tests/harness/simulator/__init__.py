"""A seeded simulator that runs the real actors under faults. See `docs/testing.md`."""
