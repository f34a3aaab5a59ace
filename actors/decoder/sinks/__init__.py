"""Where a decoder's rows go: a table in a database, a JSON Lines file, a queue or a topic."""
