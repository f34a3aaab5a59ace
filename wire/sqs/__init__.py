"""The JSON protocol of Amazon SQS: shapes, limits, digests and errors, with no IO."""
