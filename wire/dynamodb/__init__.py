"""DynamoDB change records as values: attributes, time and order. Nothing here does IO."""
