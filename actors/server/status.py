"""The server as an operator sees it: the live actor tree, and metrics."""

import heapq
import os
import resource
import sys
from contextlib import suppress

import trio

from stagedoor.actors.server.root import Root
from stagedoor.protocol.commands.server import ActorStatus
from stagedoor.runtime.supervisor import Child, Supervised

_SHOWN_CHATS = 20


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


def gauges(root: Root) -> dict[str, float]:
    usage, router, services = resource.getrusage(resource.RUSAGE_SELF), root.router, root.services
    values: dict[str, float] = {
        "connections": len(router.connections),
        "live_chats": len(root.chats.children),
        "pending": services.budget.count,
        "pending_bytes": services.budget.bytes,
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
    lines = []
    for name, value in gauges(root).items():
        kind = "counter" if name.endswith("_total") else "gauge"
        lines += [f"# TYPE stagedoor_{name} {kind}", f"stagedoor_{name} {value}"]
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
