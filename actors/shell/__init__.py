"""The shell runner, and the rules that let a command run unasked."""
