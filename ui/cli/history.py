"""Reading a chat's stored events."""

from collections.abc import Callable
from typing import Any

from stagedoor.protocol.commands.chats import ChatEvents
from stagedoor.ui.cli.lookup import chat_snapshot
from stagedoor.ui.cli.printing import remark
from stagedoor.ui.client import Client


async def read_history(client: Client, chat: str, after: int, take: Callable[[dict[str, Any]], None]) -> int:
    """Hand over each kept event past `after`, as the wire has it. Returns the `seq` to go on from."""
    end = (await chat_snapshot(client, chat)).seq
    while after < end:
        events = (await client.call(ChatEvents(chat=chat, after=after))).events
        gone_until = events[0]["seq"] - 1 if events else end
        if gone_until > after:
            remark(f"Events {after + 1} to {gone_until} are no longer kept.", "yellow")
        for event in events:
            take(event)
        after = events[-1]["seq"] if events else end
    return after
