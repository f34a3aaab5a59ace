"""Deciding writes, once and in order: enqueues, inline or stored, settlements, and commands."""
