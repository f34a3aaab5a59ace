"""Keys, and the checks that a connection passes before an actor hears from it."""
