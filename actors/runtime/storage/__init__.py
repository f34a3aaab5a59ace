"""A master's or node's directory: its identity, its log and its checkpoints."""
