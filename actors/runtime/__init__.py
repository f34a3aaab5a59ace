"""What every actor runs on: the turn, the shell, sockets, storage and keys."""
