"""`stagedoor chat`: the terminal UI."""
