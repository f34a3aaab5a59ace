"""Handing messages out: who is waiting, which message is next, and the reply that grants it."""
