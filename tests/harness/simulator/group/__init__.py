"""Masters in a group: a simulated etcd, the faults of failover, and their checks."""
