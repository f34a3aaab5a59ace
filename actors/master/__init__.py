"""The master keeps the logical queues. It never sees a message body."""
