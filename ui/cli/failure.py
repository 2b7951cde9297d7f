"""How a command fails."""


class Failure(Exception):
    """The command cannot do what was asked. The text is the one line that the user reads."""
