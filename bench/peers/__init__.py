"""Blizzard beside RabbitMQ, NATS and Redis."""
