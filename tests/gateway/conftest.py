from tests.gateway.running import gateway  # noqa: F401
