"""Comparing a mirror with its DynamoDB table, and mending it."""
