"""What applying a record does. Only `apply` takes these steps."""
