"""Throughput, survival under churn, error from FIFO, and the cost in CPU."""
