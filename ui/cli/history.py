"""Reading a chat's stored events."""

from collections.abc import Callable
from typing import Any

from stagedoor.protocol.commands.chats import ChatEvents
from stagedoor.ui.cli.printing import remark
from stagedoor.ui.client import Client, RpcError


async def read_history(client: Client, chat: str, after: int, take: Callable[[dict[str, Any]], None]) -> int:
    """Hand over each kept event past `after`, as the wire has it. Returns the last `seq`."""
    while True:
        try:
            page = await client.call(ChatEvents(chat=chat, after=after))
        except RpcError as error:
            if error.code != "history_gone" or (start := await _before_oldest(client, chat)) <= after:
                raise
            remark(f"Events {after + 1} to {start} are no longer kept.", "yellow")
            after = start
            continue
        for event in page.events:
            take(event)
            after = event["seq"]
        if not page.more:
            return after


async def _before_oldest(client: Client, chat: str) -> int:
    async with client.watch_chat(chat) as feed:
        oldest = feed.snapshot.seq + 1
    while True:
        page = await client.call(ChatEvents(chat=chat, before=oldest))
        if page.events:
            oldest = page.events[0]["seq"]
        if not (page.events and page.more):
            return oldest - 1
