"""`stagedoor rewind` and `stagedoor fork`."""

from argparse import Namespace
from typing import Any, NamedTuple

from stagedoor.protocol.commands.drafts import ChatFork, ChatRewind
from stagedoor.protocol.text import shorten
from stagedoor.ui.cli.connecting import client_command, command_line
from stagedoor.ui.cli.failure import Failure
from stagedoor.ui.cli.history import read_history
from stagedoor.ui.cli.lookup import by_prefix, find_chat
from stagedoor.ui.cli.printing import age, plain, remark, say, say_table
from stagedoor.ui.cli.reviewing.dialogue import at_terminal, confirm
from stagedoor.ui.client import Client
from stagedoor.ui.wording import one_line

MESSAGE_CHARS = 60


class Turn(NamedTuple):
    op: str
    time: float
    message: str


@client_command
async def rewind(client: Client, args: Namespace) -> int:
    chat = await find_chat(client, args.chat)
    turns = await _list_turns(client, chat)
    if args.turn is None:
        rows = [
            [("cyan", str(number)), ("", age(it.time)), ("", it.message)]
            for number, it in enumerate(turns, 1)
        ]
        say_table(("TURN", "AGE", "MESSAGE"), rows)
        remark(f"To go back to just before one: {command_line(args, 'rewind', chat, 'TURN')}", "dim")
        return 0
    turn = _find_turn(turns, args.turn)
    what = {None: "the draft and the conversation", "files": "the draft"}.get(args.only, "the conversation")
    what += f" to before “{shorten(turn.message, MESSAGE_CHARS)}”"
    if at_terminal() and not args.yes:
        remark("What came since is lost. `stagedoor fork` keeps both.", "yellow")
        await confirm(f"Rewind {what}")
    await client.call(ChatRewind(chat=chat, op=turn.op, only=args.only))
    say([plain(f"rewound {what}")])
    return 0


@client_command
async def fork(client: Client, args: Namespace) -> int:
    chat = await find_chat(client, args.chat)
    op = None if args.turn is None else _find_turn(await _list_turns(client, chat), args.turn).op
    forked = (await client.call(ChatFork(chat=chat, op=op))).chat
    say([plain(forked)])
    remark(f"To go on in the fork: {command_line(args, 'chat', forked)}", "dim")
    return 0


async def _list_turns(client: Client, chat: str) -> list[Turn]:
    """Those of the conversation as it stands, oldest first."""
    turns: dict[str, Turn] = {}

    def take(event: dict[str, Any]) -> None:
        if event["type"] == "input_delivered":
            text = one_line(" ".join(message["text"] for message in event["messages"]))
            turns.setdefault(event["op"], Turn(event["op"], event["time"], text))
        elif event["type"] == "rewound" and event["conversation"]:
            while turns and turns.popitem()[0] != event["op"]:
                pass

    await read_history(client, chat, 0, take)
    if not turns:
        raise Failure("the chat has no turn to go back to")
    return list(turns.values())


def _find_turn(turns: list[Turn], name: str) -> Turn:
    """By its number in the list, or by its operation's id."""
    numbered = {str(number): turn for number, turn in enumerate(turns, 1)} | {"last": turns[-1]}
    if name in numbered:
        return numbered[name]
    if name.isdecimal() and len(name) < 6:
        raise Failure(f"the chat has no turn {name}; its last is {len(turns)}")
    return by_prefix(name, {turn.op: turn for turn in turns}, "turn")
