"""`stagedoor chats` and `stagedoor cancel`."""

from argparse import Namespace
from contextlib import suppress

from stagedoor.protocol.commands.chats import (
    ChatCancel,
    ChatDelete,
    ChatDismiss,
    ChatList,
    ChatRename,
    ChatSetMode,
)
from stagedoor.protocol.commands.drafts import DraftGet
from stagedoor.protocol.commands.operations import OpCancel, OpWait
from stagedoor.protocol.shapes import ChatInfo, DraftInfo
from stagedoor.ui.cli.connecting import client_command
from stagedoor.ui.cli.failure import Failure
from stagedoor.ui.cli.lookup import by_prefix, chat_snapshot, find_chat, list_chats
from stagedoor.ui.cli.printing import Span, age, plain, remark, say, say_json, say_table
from stagedoor.ui.cli.reviewing.dialogue import at_terminal, confirm
from stagedoor.ui.cli.transcript import STATUS_STYLES
from stagedoor.ui.client import Client, RpcError
from stagedoor.ui.wording import describe_call, describe_draft, has_work

# By what a chat needs, or else by its status.
_STATES = {
    "idle": ("dim", "idle"),
    "working": ("cyan", "working"),
    "waiting": ("bold yellow", "waiting"),
    "ready": ("bold green", "ready for review"),
    "cut_off": ("red", "cut off"),
    "failed": ("red", "failed"),
}


@client_command
async def listing(client: Client, args: Namespace) -> int:
    wanted = ChatList(
        limit=args.limit,
        query=args.search,
        status=args.status,
        workspace=args.workspace,
        needs_first=not args.json and args.limit is None,  # a script, and `-n`, get the newest first
    )
    narrowed = args.search or args.status or args.workspace
    if_none = "No chat matches." if narrowed else "There is no chat yet."
    say_chats(await list_chats(client, wanted), as_json=args.json, if_none=if_none)
    return 0


def say_chats(chats: list[ChatInfo], *, as_json: bool, if_none: str) -> None:
    if as_json:
        say_json(chats)
    elif chats:
        say_table(
            ("CHAT", "STATUS", "AGE", "WORKSPACE", "AGENT", "MODE", "TITLE"), [_row(info) for info in chats]
        )
    else:
        remark(if_none)


@client_command
async def rename(client: Client, args: Namespace) -> int:
    chat = await find_chat(client, args.chat)
    await client.call(ChatRename(chat=chat, title=args.title))
    say([plain(f"renamed {chat}")])
    return 0


@client_command
async def delete(client: Client, args: Namespace) -> int:
    chat = await find_chat(client, args.chat)
    if not args.yes:
        await _ask_if_unreviewed(client, chat)
    await client.call(ChatDelete(chat=chat))
    say([plain(f"deleted {chat}")])
    return 0


@client_command
async def set_mode(client: Client, args: Namespace) -> int:
    chat = await find_chat(client, args.chat)
    await client.call(ChatSetMode(chat=chat, mode=args.mode))
    say([plain(f"{chat} is now {args.mode}; what already waits goes on waiting")])
    return 0


@client_command
async def dismiss(client: Client, args: Namespace) -> int:
    await client.call(ChatDismiss(chat=await find_chat(client, args.chat)))
    return 0


@client_command
async def cancel(client: Client, args: Namespace) -> int:
    """A cancel is only a request, so this waits to tell how each operation really ended."""
    chat = await find_chat(client, args.chat)
    ops = (await chat_snapshot(client, chat)).ops
    if args.op is not None:
        ops = [by_prefix(args.op, {op.op: op for op in ops}, "open operation")]
        await client.call(OpCancel(chat=chat, op=ops[0].op))
    elif ops:
        await client.call(ChatCancel(chat=chat))
    else:
        remark("Nothing is running.")
    for op in ops:
        status = (await client.call(OpWait(chat=chat, op=op.op))).status
        say([[(STATUS_STYLES[status], status), ("", f" {describe_call(op.tool, op.args)}")]])
    return 0


async def _ask_if_unreviewed(client: Client, chat: str) -> None:
    draft = (await chat_snapshot(client, chat)).info.draft
    aside = 0
    if draft or at_terminal():  # a chat that is reviewed step by step can still hold commits
        with suppress(RpcError):
            page = await client.call(DraftGet(chat=chat))
            draft = draft or DraftInfo(files=0, commits=len(page.commits))
            aside = page.stashes + len(page.branches)
    if draft and (has_work(draft) or aside):
        work = describe_draft(draft) if has_work(draft) else "in a stash or on another branch"
        loss = f"draft has work that nobody has reviewed ({work})"
        if not at_terminal():
            raise Failure(f"its {loss}; give --yes to delete that too")
        await confirm(f"Its {loss}. Delete that too")


def _row(info: ChatInfo) -> list[Span]:
    style, status = _STATES[info.needs or info.status]
    status += f" ({info.pending_count})" * bool(info.pending_count)
    title = f"↳ {info.title}" if info.parent else info.title
    if has_work(info.draft):
        title = f"[{describe_draft(info.draft)}] {title}"
    return [
        ("cyan", info.chat),
        (style, status),
        ("", age(info.updated)),
        ("", info.workspace),
        ("", info.agent or "-"),
        ("", info.mode),
        ("", title),
    ]
