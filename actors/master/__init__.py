"""The master keeps the logical queues. Small bodies pass through it, and large ones never do."""
