"""What survives a restart: the log's records, the tables, and `apply`, which updates them."""
