"""Whether a command may run. Pure."""
