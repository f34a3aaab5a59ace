"""The decoder: DynamoDB change records from a source, as rows in a sink."""
