"""Where a decoder's rows go: a SQLite table, a JSON Lines file, a queue or a Kafka topic."""
