"""How an agent's commands are really confined, in words."""

from stagedoor.protocol.shapes import Protection
from stagedoor.ui.cli.printing import Line, plain, wrap


def protection_label(protection: Protection) -> str:
    view = "no view" if protection.kind == "none" else f"{protection.kind} view"
    return f"{view}, {'confined' if protection.confined else 'not confined'}"


def protection_lines(protection: Protection, path_guard: bool, columns: int | None) -> list[Line]:
    lines = wrap(plain(protection.summary, "dim" if protection.confined else "yellow"), columns)
    if not path_guard:
        lines.append(plain("The path guard is off: tools can reach outside the workspace.", "bold red"))
    return lines
