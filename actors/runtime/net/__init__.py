"""ZeroMQ sockets: making them, and turning their frames into events and effects into frames."""
