"""Backing up a serving cluster, and making a new cluster's directories from a backup."""
