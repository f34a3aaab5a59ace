"""Measures Blizzard against its peers, on loopback. Not part of the package."""
