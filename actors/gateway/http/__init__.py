"""Listening, and reading a request and writing its reply."""
