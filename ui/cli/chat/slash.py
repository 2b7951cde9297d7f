"""The table of slash commands, and how a typed line is told to be one."""

import re
from collections.abc import Callable, Iterable, Mapping
from difflib import get_close_matches
from typing import NamedTuple

from prompt_toolkit.completion import CompleteEvent, Completer, Completion, PathCompleter
from prompt_toolkit.document import Document

from stagedoor.protocol.shapes import AgentOption
from stagedoor.ui.cli.chat.options import find
from stagedoor.ui.cli.printing import Line, plain


class Slash(NamedTuple):
    arguments: str
    summary: str


COMMANDS = {
    "review": Slash("", "decide what waits, or the draft, hunk by hunk (Ctrl-O)"),
    "accept": Slash("[0,2] [NOTE] | all", "accept the oldest approval, some hunks, or all"),
    "reject": Slash("[NOTE] | all", "reject the oldest approval, or all"),
    "always": Slash("", "run the command, and always allow its like"),
    "trust": Slash("", "accept, and let the turn's other writes through"),
    "show": Slash("[ID]", "show an approval whole"),
    "diff": Slash("", "show the draft's net change"),
    "real": Slash("COMMAND", "run a command of your own on the real folder"),
    "undo": Slash("[group | turn]", "take back this chat's newest change, or all that came with it"),
    "redo": Slash("[group | turn]", "apply the newest undone change again"),
    "queue": Slash("", "list the messages that wait, whole"),
    "edit": Slash("N [TEXT]", "change message N of the queue"),
    "drop": Slash("N", "take message N out of the queue"),
    "now": Slash("N", "deliver message N at once"),
    "resume": Slash("", "go on with a paused queue"),
    "attach": Slash("PATH", "send a file with the next message"),
    "detach": Slash("", "forget the attached files"),
    "jobs": Slash("[ID | stop ID]", "list the background jobs, read one, or stop one"),
    "mode": Slash("MODE", "supervised, sandboxed or auto"),
    "set": Slash("[OPTION [VALUE]]", "list or set the agent's model, effort and modes"),
    "title": Slash("TEXT", "rename the chat"),
    "help": Slash("", "show this"),
    "quit": Slash("", "leave; the chat goes on (Ctrl-D)"),
}
ANSWERS = frozenset({"accept", "reject", "always", "trust"})

_KEYS = """
Enter sends, and Alt-Enter or Ctrl-J starts a new line.
Esc cancels, Up recalls, Tab completes.
While the agent works, a message steers it.
A leading space sends the agent a command that has the name of one of ours.
Begin with "> " to queue it, or with "!" to interrupt.
"$ COMMAND" runs a command of your own: in the draft if the chat is one, else on the real folder."""

_SLASH = re.compile(r"/([\w:-]*)(?: +(.*))?", re.DOTALL)

Commands = Mapping[str, Slash]


def parse(text: str) -> tuple[str, str] | None:
    """A name of ours and the rest, or None for a message. An agent's command is a message to it."""
    match = _SLASH.fullmatch(text)
    if match is None or match[1] not in COMMANDS or ("\n" in text and match[1] != "edit"):
        return None
    return match[1], (match[2] or "").strip()


def is_slip(text: str, agents: Commands) -> bool:
    """Whether a line is an unfinished command or a misspelt answer, which the agent should not get."""
    match = _SLASH.fullmatch(text)
    if match is None or "\n" in text or match[1] in (known := {**agents, **COMMANDS}):
        return False
    unfinished = not match[2] and any(name.startswith(match[1]) for name in known)
    return unfinished or bool(get_close_matches(match[1], ANSWERS, cutoff=0.8))


def help_lines(agents: Commands) -> list[Line]:
    known = COMMANDS | {name: command for name, command in agents.items() if name not in COMMANDS}
    usages = {name: f"/{name} {command.arguments}" for name, command in known.items()}
    width = max(len(usages[name]) for name in COMMANDS) + 1
    table = [[("bold", f"{usages[name]:{width}} "), ("", it.summary)] for name, it in known.items()]
    return [[], *table, *map(plain, _KEYS.split("\n"))]


def hint(text: str, agents: Commands) -> str:
    """Empty for a plain message."""
    known, match = {**agents, **COMMANDS}, _SLASH.fullmatch(text)
    if match is None or not (match[1] in known or is_slip(text, agents)):
        return ""
    matches = [match[1]] if match[1] in known else [name for name in known if name.startswith(match[1])]
    if len(matches) == 1:
        command = known[matches[0]]
        return f"/{matches[0]} {command.arguments}".rstrip() + f": {command.summary}"
    return " ".join(f"/{name}" for name in matches) or "No such command. A leading space sends it as text."


class SlashCompleter(Completer):
    def __init__(self, agents: Callable[[], Commands], options: Callable[[], list[AgentOption]]) -> None:
        self._agents = agents
        self._options = options

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterable[Completion]:
        typed = document.text_before_cursor
        if typed.startswith("/attach "):
            path = Document(typed.removeprefix("/attach "))
            yield from PathCompleter(expanduser=True).get_completions(path, complete_event)
        elif typed.startswith("/set "):
            name, gap, start = typed.removeprefix("/set ").partition(" ")
            option = find(self._options(), name) if gap else None
            words = (
                [it.value for it in option.choices]
                if option
                else [it.id for it in self._options() if not gap]
            )
            start = start if gap else name
            yield from (Completion(word, -len(start)) for word in words if word.startswith(start))
        elif typed.startswith("/"):
            names = {**COMMANDS, **self._agents()}
            yield from (Completion(f"/{name}", -len(typed)) for name in names if name.startswith(typed[1:]))
