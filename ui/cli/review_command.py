"""`stagedoor review`."""

import os
import sys
import termios
from argparse import Namespace
from collections.abc import Callable, Iterable
from contextlib import suppress

import trio

from stagedoor.protocol.commands.review import Answered
from stagedoor.ui.cli import diffs
from stagedoor.ui.cli.connecting import client_command
from stagedoor.ui.cli.lookup import find_chat, list_pending
from stagedoor.ui.cli.printing import Line, plain, render, say, wants_colour
from stagedoor.ui.cli.protection import protection_label
from stagedoor.ui.cli.walk import Quit, walk
from stagedoor.ui.client import Client, RpcError
from stagedoor.ui.wording import counted

STDIN = 0


class _Console:
    """Questions on stdout, answers from stdin: a terminal, or a script's pipe."""

    def say(self, lines: Iterable[Line]) -> None:
        say(lines)

    def answered(self, answer: Answered, subject: str) -> None:
        say(diffs.answer_lines(answer, subject))

    async def ask(self, question: str) -> str:
        typed_by_hand = os.isatty(STDIN)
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


def _read_line() -> bytes:
    """Unbuffered, so that a later line stays where the editor or a flush can get at it."""
    line = bytearray()
    with suppress(OSError):
        while not line.endswith(b"\n") and (byte := os.read(STDIN, 1)):
            line += byte
    return bytes(line)


@client_command
async def review(client: Client, args: Namespace) -> int:
    chat = None if args.chat is None else await find_chat(client, args.chat)
    console = _Console()
    seen: set[str] = set()
    all_well = True
    idle = False
    async with client.watch_inbox() as inbox:
        with suppress(Quit):
            while True:
                waiting = await list_pending(client, chat)
                seen &= {pending.id for pending in waiting}
                if fresh := [pending for pending in waiting if pending.id not in seen]:
                    pending, idle = fresh[0], False
                    seen.add(pending.id)
                    place = f"── {await _describe_chat(client, pending.chat)} · {len(fresh)} to go"
                    all_well &= await walk(client, console, pending, place)
                elif args.follow:
                    if not idle:
                        say([plain("Waiting for more. Ctrl-C leaves.", "dim")])
                    idle = True
                    await anext(inbox)
                else:
                    break
    left = len(await list_pending(client, chat))
    say([plain(f"{counted(left, 'approval')} left waiting." if left else "Nothing waits.", "dim")])
    return 0 if all_well else 1


async def _describe_chat(client: Client, chat: str) -> str:
    with suppress(RpcError):  # if the chat has just gone, the walk says so
        async with client.watch_chat(chat) as feed:
            info = feed.snapshot.info
            protection = protection_label(feed.snapshot.protection)
            guard = "" if feed.snapshot.path_guard else " · path guard off"
            return f"{info.workspace} · {info.title or chat} · {protection}{guard}"
    return chat
