"""`stagedoor chats` and `stagedoor cancel`."""

from argparse import Namespace

from stagedoor.protocol.commands.chats import ChatCancel, ChatDelete, ChatRename, ChatSetMode
from stagedoor.protocol.commands.operations import OpCancel, OpWait
from stagedoor.protocol.shapes import ChatInfo
from stagedoor.ui.cli.connecting import client_command
from stagedoor.ui.cli.lookup import by_prefix, find_chat, list_chats
from stagedoor.ui.cli.printing import Span, age, plain, remark, say, say_json, say_table
from stagedoor.ui.cli.transcript import STATUS_STYLES
from stagedoor.ui.client import Client
from stagedoor.ui.wording import describe_call

_CHAT_STYLES = {"idle": "dim", "working": "cyan", "waiting": "bold yellow", "failed": "red"}


@client_command
async def listing(client: Client, args: Namespace) -> int:
    chats = await list_chats(client, args.limit)
    if args.json:
        say_json(chats)
    elif chats:
        header = ("CHAT", "STATUS", "AGE", "WORKSPACE", "AGENT", "MODE", "TITLE")
        say_table(header, [_row(info) for info in chats])
    else:
        remark("There is no chat yet.")
    return 0


@client_command
async def rename(client: Client, args: Namespace) -> int:
    chat = await find_chat(client, args.chat)
    await client.call(ChatRename(chat=chat, title=args.title))
    say([plain(f"renamed {chat}")])
    return 0


@client_command
async def delete(client: Client, args: Namespace) -> int:
    chat = await find_chat(client, args.chat)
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
async def cancel(client: Client, args: Namespace) -> int:
    """A cancel is only a request, so this waits to tell how each operation really ended."""
    chat = await find_chat(client, args.chat)
    async with client.watch_chat(chat) as feed:
        ops = feed.snapshot.ops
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


def _row(info: ChatInfo) -> list[Span]:
    status = f"{info.status} ({info.pending_count})" if info.pending_count else info.status
    return [
        ("cyan", info.chat),
        (_CHAT_STYLES[info.status], status),
        ("", age(info.updated)),
        ("", info.workspace),
        ("", info.agent or "-"),
        ("", info.mode),
        ("", f"↳ {info.title}" if info.parent else info.title),
    ]
