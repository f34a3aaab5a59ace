"""Work that time sets off: delays, deadlines, retention, move tasks and pruning."""
