"""What is kept for each queue: its messages, its indexes and its history."""
