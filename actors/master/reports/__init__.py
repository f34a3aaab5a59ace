"""Answers that change nothing: a queue's stats, the cluster's status, a message's tracking."""
