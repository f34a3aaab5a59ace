"""The actors, and the runtime they share."""
