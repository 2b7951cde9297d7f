"""The server as an operator sees it: its health, the live actor tree, and metrics."""

import heapq
import os
import resource
import sys
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress

import trio

from stagedoor.actors.chat.actor import Chat
from stagedoor.actors.journal.actor import query
from stagedoor.actors.journal.store import Store
from stagedoor.actors.server.root import Root
from stagedoor.actors.shell.actor import ShellRunner
from stagedoor.protocol.commands.server import ActorStatus, ChatUsage
from stagedoor.protocol.errors import RpcError
from stagedoor.runtime.actor import ActorDied
from stagedoor.runtime.supervisor import Child, Supervised

_SHOWN_CHATS = 20
_HEALTH_SECONDS = 10

Taken = dict[str, Mapping[str, int]]


async def trouble(root: Root) -> str | None:
    """Why writes cannot be stored, if they cannot."""
    with trio.move_on_after(_HEALTH_SECONDS):
        try:
            return await query(root.services.journal, Store.trouble)
        except (RpcError, ActorDied) as error:
            return str(error)
    return f"the journal did not answer in {_HEALTH_SECONDS} s"


def actor_tree(root: Root) -> ActorStatus:
    children = [_status(child) for child in root.members()]
    live = root.chats.children.values()
    chats = next(child for child in children if child.name == "chats")
    busiest = heapq.nlargest(_SHOWN_CHATS, live, key=lambda c: (c.restarts, len(c.mailbox), c.mailbox.owed))
    chats.children = [_status(child) for child in busiest]
    chats.more_children = len(live) - len(busiest)
    return ActorStatus(name="root", mailbox=0, restarts=0, children=children)


def _status(child: Supervised) -> ActorStatus:
    waiting = len(child.mailbox) if isinstance(child, Child) else 0
    return ActorStatus(name=child.name, mailbox=waiting, restarts=child.restarts)


def taken_by_chats(root: Root) -> Taken:
    """Of each thing that chats share, how much each has."""
    budget = root.services.budget
    quotas = {"pending": budget.count, "pending_bytes": budget.bytes}
    for child in root.children:
        if isinstance(child, Child) and isinstance(child.actor, ShellRunner):
            quotas |= {"commands": child.actor.slots.commands, "jobs": child.actor.slots.jobs}
    journal_added: Counter[str] = Counter()
    for live in root.chats.children.values():
        if isinstance(chat := live.actor, Chat) and chat.journal_added:
            journal_added[chat.counts_with] += chat.journal_added
    drafts = root.services.drafts
    return {name: quota.by_chat for name, quota in quotas.items()} | {
        "draft_bytes": drafts.sizes if drafts else {},
        "journal_added_bytes": journal_added,
    }


def chat_usage(taken: Taken) -> list[ChatUsage]:
    shown = dict.fromkeys(
        chat
        for by_chat in taken.values()
        for chat in heapq.nlargest(_SHOWN_CHATS, by_chat, by_chat.__getitem__)
    )
    return [
        ChatUsage(chat=chat, takes={name: by_chat.get(chat, 0) for name, by_chat in taken.items()})
        for chat in shown
    ]


def gauges(root: Root, taken: Taken) -> dict[str, float]:
    usage, router, services = resource.getrusage(resource.RUSAGE_SELF), root.router, root.services
    values: dict[str, float] = {
        "connections": len(router.connections),
        "live_chats": len(root.chats.children),
        "drafts": len(services.drafts.sizes) if services.drafts else 0,
        **{name: sum(by_chat.values()) for name, by_chat in taken.items()},
        "bytes_in_flight": router.bytes_in_flight,
        "journal_backlog": services.journal.owed,
        "tasks": trio.lowlevel.current_statistics().tasks_living,
        "events_total": root.events_total,
        "chat_restarts_total": root.chats.chat_restarts,
        "cpu_seconds_total": usage.ru_utime + usage.ru_stime,
        "peak_memory_bytes": usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024),
        **router.counters,
    }
    with suppress(OSError):
        values["open_files"] = len(os.listdir("/dev/fd"))
        with open("/proc/self/statm") as statm:
            values["memory_bytes"] = int(statm.read().split()[1]) * resource.getpagesize()
    return values


def prometheus(root: Root) -> str:
    lines, taken = [], taken_by_chats(root)
    for name, value in gauges(root, taken).items():
        kind = "counter" if name.endswith("_total") else "gauge"
        lines += [f"# TYPE stagedoor_{name} {kind}", f"stagedoor_{name} {value}"]
    usage = chat_usage(taken)
    for name in usage[0].takes if usage else ():
        lines.append(f"# TYPE stagedoor_chat_{name} gauge")
        lines += [f'stagedoor_chat_{name}{{chat="{each.chat}"}} {each.takes[name]}' for each in usage]
    actors = [_status(child) for child in root.members()]
    for name, kind, field in (
        ("mailbox_depth", "gauge", "mailbox"),
        ("restarts_total", "counter", "restarts"),
    ):
        lines.append(f"# TYPE stagedoor_actor_{name} {kind}")
        for actor in actors:
            label = actor.name.replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n")
            lines.append(f'stagedoor_actor_{name}{{actor="{label}"}} {getattr(actor, field)}')
    return "\n".join(lines) + "\n"
