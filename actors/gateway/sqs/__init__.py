"""The operations of Amazon SQS, on ordinary Blizzard queues."""
