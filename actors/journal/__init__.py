"""The journal: the one writer of the SQLite state."""
