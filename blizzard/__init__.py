"""A work queue that keeps its order and loses nothing."""
