"""What losing a node costs, and what traffic leaves on the disks. All with default settings."""
