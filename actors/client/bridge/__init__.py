"""What runs the core for a program: a thread, the wait for a result, and what a fork needs."""
