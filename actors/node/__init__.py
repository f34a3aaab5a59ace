"""A node keeps batches of message bodies. It never parses one."""
