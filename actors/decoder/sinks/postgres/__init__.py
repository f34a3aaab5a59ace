"""An upsert table in PostgreSQL, with the positions of its stream beside it."""
