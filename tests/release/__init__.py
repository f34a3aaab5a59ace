"""Pins the first release, commit e868aab: its stored data, its interface and its client."""
