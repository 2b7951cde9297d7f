"""Finding the chat, approval or workspace that a person means."""

from collections.abc import Mapping
from typing import TypeVar

from stagedoor.protocol.commands.chats import ChatEvents, ChatList
from stagedoor.protocol.commands.review import PendingList
from stagedoor.protocol.shapes import ChatInfo, Pending
from stagedoor.ui.cli.failure import Failure
from stagedoor.ui.client import Client, RpcError

T = TypeVar("T")

CANDIDATES_NAMED = 4


class Unknown(Failure):
    """No id starts so."""


def by_prefix(prefix: str, known: Mapping[str, T], what: str) -> T:
    if not prefix.strip():
        raise Failure(f"the id of the {what} is blank")
    if prefix in known:
        return known[prefix]
    matches = [name for name in known if name.startswith(prefix)]
    if not matches:
        raise Unknown(f"no {what} has the id {prefix}")
    if len(matches) > 1:
        named = ", ".join(matches[:CANDIDATES_NAMED]) + (", …" if len(matches) > CANDIDATES_NAMED else "")
        raise Failure(f"{prefix} is the start of {len(matches)} ids: {named}")
    return known[matches[0]]


async def list_chats(client: Client, limit: int | None = None) -> list[ChatInfo]:
    """Newest first."""
    page = await client.call(ChatList(limit=limit))
    chats = page.chats
    while page.next is not None and (limit is None or len(chats) < limit):
        page = await client.call(ChatList(cursor=page.next))
        chats += page.chats
    return chats[:limit]


async def find_chat(client: Client, prefix: str) -> str:
    try:
        await client.call(ChatEvents(chat=prefix, limit=1))  # a whole id spares listing every chat
    except RpcError as error:
        if error.code not in ("unknown_chat", "blank_id"):
            raise
        return by_prefix(prefix, {info.chat: info.chat for info in await list_chats(client)}, "chat")
    return prefix


async def latest_chat(client: Client) -> str:
    chats = [info for info in await list_chats(client) if info.parent is None]
    if not chats:
        raise Failure("there is no chat yet; start one with `stagedoor chat`")
    return max(chats, key=lambda info: info.updated).chat


async def list_pending(client: Client, chat_prefix: str | None = None) -> list[Pending]:
    if chat_prefix is not None:
        return (await client.call(PendingList(chat=await find_chat(client, chat_prefix)))).pending
    async with client.watch_inbox() as inbox:
        return list(inbox.pending.values())


async def find_pending(client: Client, prefix: str, chat_prefix: str | None = None) -> Pending:
    waiting = await list_pending(client, chat_prefix)
    return by_prefix(prefix, {pending.id: pending for pending in waiting}, "waiting approval")
