"""Asking a person."""

import os
import sys
import termios
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Protocol

import trio

from stagedoor.protocol.commands.review import Answered
from stagedoor.ui.cli import diffs
from stagedoor.ui.cli.failure import Failure
from stagedoor.ui.cli.printing import Line, plain, render, say, wants_colour

STDIN = 0


class Quit(Exception):
    """The person wants no more questions. What is at hand goes on waiting."""


class Dialogue(Protocol):
    def say(self, lines: Iterable[Line]) -> None: ...

    async def ask(self, question: str) -> str:
        """One line that was typed after the question appeared. May raise `Quit`."""

    async def lend_terminal(self, job: Callable[[], None]) -> None: ...

    def answered(self, answer: Answered, subject: str) -> None: ...


class Console:
    """Questions on stdout, answers from stdin: a terminal, or a script's pipe."""

    def say(self, lines: Iterable[Line]) -> None:
        say(lines)

    def answered(self, answer: Answered, subject: str) -> None:
        say(diffs.answer_lines(answer, subject))

    async def ask(self, question: str) -> str:
        typed_by_hand = at_terminal()
        if typed_by_hand:
            termios.tcflush(STDIN, termios.TCIFLUSH)  # keys from before the question answer nothing
        print(render(plain(question, "bold cyan"), colour=wants_colour(sys.stdout)), end=" ", flush=True)
        line = await trio.to_thread.run_sync(_read_line, abandon_on_cancel=True)
        if not (typed_by_hand and line.endswith(b"\n")):
            print()
        if not line:
            raise Quit
        return line.decode(errors="replace")

    async def lend_terminal(self, job: Callable[[], None]) -> None:
        job()
        await trio.lowlevel.checkpoint()


def at_terminal() -> bool:
    return os.isatty(STDIN)


async def choose(dialogue: Dialogue, question: str, choices: dict[str, str]) -> str:
    """Only a whole answer counts: "you should not" is no yes."""
    while True:
        typed = (await dialogue.ask(f"{question} [{','.join(choices)},?]?")).strip().lower()
        if (key := {"yes": "y", "no": "n"}.get(typed, typed)) in choices:
            return key
        dialogue.say([("bold", f"  {key}"), ("", f"  {text}")] for key, text in choices.items())


async def confirm(question: str) -> None:
    """Fails unless the person says yes."""
    with suppress(Quit):
        if await choose(Console(), question, {"y": "yes", "n": "no"}) == "y":
            return
    raise Failure("nothing was done")


def _read_line() -> bytes:
    """Unbuffered, so that a later line stays where the editor or a flush can get at it."""
    line = bytearray()
    with suppress(OSError):
        while not line.endswith(b"\n") and (byte := os.read(STDIN, 1)):
            line += byte
    return bytes(line)
