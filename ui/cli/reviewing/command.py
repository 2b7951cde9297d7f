"""`stagedoor review`."""

from argparse import Namespace
from contextlib import suppress

import trio

from stagedoor.protocol.shapes import ChatInfo
from stagedoor.ui.cli.connecting import client_command
from stagedoor.ui.cli.lookup import chat_snapshot, find_chat, list_drafts, list_pending
from stagedoor.ui.cli.printing import plain, say
from stagedoor.ui.cli.protection import protection_label
from stagedoor.ui.cli.reviewing.approval import review_approval
from stagedoor.ui.cli.reviewing.dialogue import Console, Quit
from stagedoor.ui.cli.reviewing.draft import review_draft
from stagedoor.ui.client import Client, RpcError
from stagedoor.ui.wording import counted, decisions, has_work

# Following the list of chats would load them all.
DRAFT_POLL_SECONDS = 1


@client_command
async def review(client: Client, args: Namespace) -> int:
    """Approvals come first, since an agent waits for each."""
    chat = None if args.chat is None else await find_chat(client, args.chat)
    console = Console()
    seen: set[str] = set()
    reviewed: dict[str, int] = {}  # each draft's chat, and its `seq` afterwards
    all_well = True
    idle = False
    async with client.watch_inbox() as inbox:
        with suppress(Quit):
            while True:
                waiting = decisions(await list_pending(client, chat))
                seen &= {pending.id for pending in waiting}
                if fresh := [pending for pending in waiting if pending.id not in seen]:
                    pending, idle = fresh[0], False
                    seen.add(pending.id)
                    place = f"── {await _describe_chat(client, pending.chat)} · {len(fresh)} to go"
                    all_well &= await review_approval(client, console, pending, place)
                elif drafts := [it for it in await _drafts(client, chat) if _is_news(it, reviewed, args)]:
                    draft, idle = drafts[0].chat, False
                    place = (
                        f"── {await _describe_chat(client, draft)} · {counted(len(drafts), 'draft')} to go"
                    )
                    all_well &= await review_draft(client, console, draft, place)
                    with suppress(RpcError):
                        reviewed[draft] = (await chat_snapshot(client, draft)).seq
                elif args.follow:
                    if not idle:
                        say([plain("Waiting for more. Ctrl-C leaves.", "dim")])
                    idle = True
                    with trio.move_on_after(DRAFT_POLL_SECONDS):
                        await anext(inbox)
                else:
                    break
    counts = {
        "approval": len(decisions(await list_pending(client, chat))),
        "draft": len(await _drafts(client, chat)),
    }
    left = " and ".join(counted(number, noun) for noun, number in counts.items() if number)
    say([plain(f"{left} left waiting." if left else "Nothing waits.", "dim")])
    return 0 if all_well else 1


def _is_news(info: ChatInfo, reviewed: dict[str, int], args: Namespace) -> bool:
    return info.chat not in reviewed or (args.follow and info.seq > reviewed[info.chat])


async def _drafts(client: Client, chat: str | None) -> list[ChatInfo]:
    """Those that are ready for review, oldest first."""
    drafts = await list_drafts(client) if chat is None else [(await chat_snapshot(client, chat)).info]
    return [info for info in reversed(drafts) if has_work(info.draft) and info.status in ("idle", "failed")]


async def _describe_chat(client: Client, chat: str) -> str:
    with suppress(RpcError):  # if the chat has just gone, the walk says so
        snapshot = await chat_snapshot(client, chat)
        guard = "" if snapshot.path_guard else " · path guard off"
        protection = protection_label(snapshot.protection)
        return f"{snapshot.info.workspace} · {snapshot.info.title or chat} · {protection}{guard}"
    return chat
