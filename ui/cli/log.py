"""`stagedoor log`."""

import sys
from argparse import Namespace
from contextlib import suppress
from typing import Any

import msgspec

from stagedoor.protocol.events import Event
from stagedoor.ui.cli.connecting import client_command
from stagedoor.ui.cli.history import read_history
from stagedoor.ui.cli.lookup import find_chat, latest_chat
from stagedoor.ui.cli.printing import remark, say, say_json, terminal_width
from stagedoor.ui.cli.transcript import Transcript
from stagedoor.ui.client import Client, HistoryGone


@client_command
async def log(client: Client, args: Namespace) -> int:
    chat = await (latest_chat(client) if args.chat is None else find_chat(client, args.chat))
    transcript = Transcript(lambda: terminal_width(sys.stdout))

    def tell(event: Event) -> None:
        say(transcript.tell(event))

    def tell_stored(stored: dict[str, Any]) -> None:
        with suppress(msgspec.ValidationError):  # an event of a newer server
            tell(msgspec.convert(stored, Event))

    seq = await read_history(client, chat, args.after or 0, say_json if args.json else tell_stored)
    if args.follow:
        async with client.watch_chat(chat, after=seq) as feed:
            async for event in feed:
                if isinstance(event, HistoryGone):
                    remark(f"Some events up to {event.snapshot.seq} are no longer kept.", "yellow")
                elif args.json:
                    say_json(event)
                else:
                    tell(event)
    say(transcript.finish())
    return 0
