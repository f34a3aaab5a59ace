"""What tests and benchmarks share: real clusters, etcd, the simulator and the checker."""
