"""Who each client is, what its key allows, and what becomes of its leases when it dies."""
