"""Huge backlogs, many clients, and no work at all."""
