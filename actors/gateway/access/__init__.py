"""Who is calling, and what their access key allows."""
