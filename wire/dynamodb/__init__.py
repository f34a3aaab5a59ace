"""DynamoDB change records as values: attributes, time, rows and order. Nothing here does IO."""
