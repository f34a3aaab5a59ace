"""The client's logic: batching, retries and deadlines, with no thread or socket of its own."""
