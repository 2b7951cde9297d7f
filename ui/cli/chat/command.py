"""`stagedoor chat`."""

import os
import sys
from argparse import Namespace
from functools import partial

from stagedoor.ui.cli.chat.conversation import Conversation
from stagedoor.ui.cli.chat.guest import run_as_guest
from stagedoor.ui.cli.connecting import command_line, connected
from stagedoor.ui.cli.failure import Failure
from stagedoor.ui.cli.lookup import find_chat, latest_chat
from stagedoor.ui.cli.new_chat import refuse_new_chat_options, start_chat
from stagedoor.ui.cli.printing import block, plain, say


def chat(args: Namespace) -> int:
    if not (sys.stdin.isatty() and sys.stdout.isatty()) or os.environ.get("TERM") == "dumb":
        raise Failure("`chat` needs a terminal; in a script use `stagedoor run` or `stagedoor log`")
    if args.chat is not None and args.latest:
        raise Failure("give a chat or --continue, not both")
    if args.chat is not None or args.latest:
        refuse_new_chat_options(args)
    return run_as_guest(partial(_chat, args))


async def _chat(args: Namespace) -> int:
    async with connected(args, name="terminal") as client:
        if args.chat is not None:
            chat = await find_chat(client, args.chat)
        elif args.latest:
            chat = await latest_chat(client)
        else:
            if args.draft is None and args.mode is None:
                args.draft = client.server.protection.kind != "none"
            chat = await start_chat(client, args)
        async with client.watch_chat(chat) as feed:
            conversation = Conversation(client, feed)
            try:
                await conversation.run()
            finally:
                say(line for text in conversation.unsent() for line in block(text, first="Unsent: "))
    if not conversation.deleted:
        say(
            [
                plain(
                    f"The chat goes on without you. Come back with: {command_line(args, 'chat', chat)}", "dim"
                )
            ]
        )
    return 0
