"""Deciding writes, once and in order: enqueues, settlements, and commands such as configure."""
