"""Finding the chat, approval or draft that a person means."""

from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from typing import TypeVar

from msgspec import structs

from stagedoor.protocol.commands.chats import ChatEvents, ChatList, Snapshot
from stagedoor.protocol.commands.drafts import DraftGet, DraftPage
from stagedoor.protocol.commands.review import PendingList
from stagedoor.protocol.shapes import ChatInfo, Pending
from stagedoor.ui.cli.failure import Failure
from stagedoor.ui.client import Client, RpcError
from stagedoor.ui.wording import has_work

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


async def _pages(client: Client, wanted: ChatList) -> AsyncGenerator[list[ChatInfo], None]:
    while True:
        page = await client.call(wanted)
        yield page.chats
        if page.next is None:
            return
        wanted = structs.replace(wanted, cursor=page.next)


async def list_chats(client: Client, wanted: ChatList | None = None) -> list[ChatInfo]:
    """Newest first."""
    wanted = wanted or ChatList()
    chats: list[ChatInfo] = []
    async with aclosing(_pages(client, wanted)) as pages:
        async for page in pages:
            chats += page
            if wanted.limit is not None and len(chats) >= wanted.limit:
                break
    return chats[: wanted.limit]


async def list_drafts(client: Client) -> list[ChatInfo]:
    """The chats whose drafts have work. Each is at work or needs a person, so the others are not read."""
    chats = await list_chats(client, ChatList(status="working"))
    async with aclosing(_pages(client, ChatList(needs_first=True))) as pages:
        async for page in pages:
            chats += page
            if not all(info.needs for info in page):
                break
    return list({info.chat: info for info in chats if has_work(info.draft) and not info.parent}.values())


async def chat_snapshot(client: Client, chat: str) -> Snapshot:
    async with client.watch_chat(chat) as feed:
        return feed.snapshot


async def read_draft(client: Client, chat: str) -> DraftPage:
    """With all its files, under the first page's version, which stands for nothing newer than was read."""
    draft = page = await client.call(DraftGet(chat=chat))
    while page.next is not None:
        page = await client.call(DraftGet(chat=chat, cursor=page.next))
        draft.files += page.files
    draft.next = None
    return draft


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
