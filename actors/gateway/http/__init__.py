"""From a socket to the service that answers a request."""
