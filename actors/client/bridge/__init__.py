"""What runs the core for a program: its own thread, its event loop, or a background thread."""
