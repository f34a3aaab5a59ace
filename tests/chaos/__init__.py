"""Real processes under load and faults, with every call recorded and checked."""
