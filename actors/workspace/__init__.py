"""A workspace: the only code that writes a project folder."""
