"""The table of slash commands, and how a typed line is told to be one."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from prompt_toolkit.completion import CompleteEvent, Completer, Completion, PathCompleter
from prompt_toolkit.document import Document

from stagedoor.ui.cli.printing import Line, plain


class Slash(NamedTuple):
    arguments: str
    summary: str


COMMANDS = {
    "review": Slash("", "decide what waits, hunk by hunk (Ctrl-O)"),
    "accept": Slash("[0,2] [NOTE] | all", "accept the oldest approval, some hunks, or all"),
    "reject": Slash("[NOTE] | all", "reject the oldest approval, or all"),
    "always": Slash("", "run the command, and always allow its like"),
    "trust": Slash("", "accept, and let the turn's other writes through"),
    "show": Slash("[ID]", "show an approval whole"),
    "undo": Slash("", "take back this chat's newest change"),
    "queue": Slash("", "list the messages that wait, whole"),
    "edit": Slash("N [TEXT]", "change message N of the queue"),
    "drop": Slash("N", "take message N out of the queue"),
    "now": Slash("N", "deliver message N at once"),
    "resume": Slash("", "go on with a paused queue"),
    "attach": Slash("PATH", "send a file with the next message"),
    "detach": Slash("", "forget the attached files"),
    "jobs": Slash("[stop ID]", "list the background jobs, or stop one"),
    "mode": Slash("MODE", "supervised, sandboxed or auto"),
    "title": Slash("TEXT", "rename the chat"),
    "help": Slash("", "show this"),
    "quit": Slash("", "leave; the chat goes on (Ctrl-D)"),
}
ANSWERS = frozenset({"accept", "reject", "always", "trust"})

_KEYS = """
Enter sends, and Alt-Enter or Ctrl-J starts a new line.
Esc cancels, Up recalls, Tab completes.
While the agent works, a message steers it.
Begin with "> " to queue it, or with "!" to interrupt.
"$ COMMAND" runs a command of your own, on the real folder."""

_SLASH = re.compile(r"/([a-z]+)(?: +(.*))?", re.DOTALL)


def parse(text: str) -> tuple[str, str] | None:
    """A name and the rest, or None for a message. A path is a message, and so is a pasted block."""
    match = _SLASH.fullmatch(text)
    if match is None or ("\n" in text and match[1] != "edit"):
        return None
    return match[1], (match[2] or "").strip()


def help_lines() -> list[Line]:
    usages = {name: f"/{name} {command.arguments}" for name, command in COMMANDS.items()}
    width = max(map(len, usages.values())) + 2
    table = [[("bold", usages[name].ljust(width)), ("", it.summary)] for name, it in COMMANDS.items()]
    return [[], *table, *map(plain, _KEYS.split("\n"))]


def hint(name: str) -> str:
    matches = [name] if name in COMMANDS else [known for known in COMMANDS if known.startswith(name)]
    if len(matches) == 1:
        command = COMMANDS[matches[0]]
        return f"/{matches[0]} {command.arguments}".rstrip() + f": {command.summary}"
    return " ".join(f"/{match}" for match in matches) or "No such command. A leading space sends it as text."


class SlashCompleter(Completer):
    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterable[Completion]:
        typed = document.text_before_cursor
        if typed.startswith("/attach "):
            path = Document(typed.removeprefix("/attach "))
            yield from PathCompleter(expanduser=True).get_completions(path, complete_event)
        elif typed.startswith("/"):
            yield from (
                Completion(f"/{name}", -len(typed)) for name in COMMANDS if name.startswith(typed[1:])
            )
