"""What fanning out costs in disk and time, and what a replay costs other queues."""
