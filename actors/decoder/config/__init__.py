"""Reading Pinot's configs and schemas: where records come from, and how they become rows."""
