"""`bin/soak`: steady traffic for a long time, to find what grows without end."""
