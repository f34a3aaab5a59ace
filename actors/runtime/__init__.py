"""What every actor runs on: the turn, the shell, the log and the store."""
