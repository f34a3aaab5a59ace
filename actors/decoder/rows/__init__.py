"""Making rows from changes: the added columns, a schema's types, and transforms. No IO."""
