"""The front door: authenticates connections, routes commands and delivers events."""
