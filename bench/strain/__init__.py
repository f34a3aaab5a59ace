"""`bin/bench strain`: the master under states that are large in one way each."""
