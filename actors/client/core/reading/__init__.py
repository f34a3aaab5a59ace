"""Getting bodies from the nodes: whole batches or parts, and the cache."""
