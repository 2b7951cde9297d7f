"""The states that a run reached. Checkers that pass say little unless these are many."""

from collections import Counter

from tests.simulation.record import WRITE_TOOLS
from tests.simulation.server import LIMITS


def _outcomes(kind, *statuses):
    return [f"{kind}: {status}" for status in statuses]


REQUIRED = [
    *_outcomes("write", "ok", "rejected", "conflict", "failed", "cancelled", "timed_out", "lost"),
    *_outcomes("write", "ok after a cancel", "path_busy", "stale_read", "too_many_pending", "merged"),
    *_outcomes("run_shell", "ok", "rejected", "cancelled", "timed_out", "lost", "more changes than the cap"),
    *_outcomes("job", "ok", "cancelled", "timed_out", "lost"),
    *_outcomes("turn", "ok", "failed", "cancelled", "lost"),
    *_outcomes("delegate", "ok", "cancelled"),
    *_outcomes("undo", "ok", "conflict"),
    *_outcomes("approval", "accepted", "merged", "rejected", "withdrawn", "expired", "of a child chat"),
    *_outcomes("message", "steer", "queue", "interrupt", "coalesce", "sent again"),
    *_outcomes("error", "still_running", "op_reused", "unknown_pending", "shutting_down", "internal"),
    *(f"{actor} crash" for actor in ("chat", "workspace", "journal", "shell", "door", "server")),
    *("kill in a write", "kill after a commit", "disk error", "journal error", "hang", "shutdown"),
    *("recovery of a write that landed", "recovery of a write that did not land"),
    "recovery of a file that others changed",
    *("reconnect", "op sent again", "chat deleted", "chat back from eviction"),
]


def reached(record):
    """The names of the states, each once."""
    states = set(+record.reached)
    if record.disturbed:
        states.add("recovery of a file that others changed")
    for op in record.ops.values():
        kind, outcome = "write" if op.tool in WRITE_TOOLS else op.tool, op.outcome
        facts = {
            outcome["status"]: True,
            outcome.get("code"): "code" in outcome,
            "ok after a cancel": outcome["status"] == "ok" and op.count("cancel_requested"),
            "merged": outcome.get("merged"),
            "more changes than the cap": len(outcome.get("changes", ())) > LIMITS.pending_per_chat,
        }
        states.update(f"{kind}: {fact}" for fact, holds in facts.items() if holds)
    for chat, events in record.events.items():
        for event in events:
            if event["type"] == "pending_resolved":
                states.add(f"approval: {event['resolution']}")
            elif event["type"] == "pending_added" and event["pending"]["chat"] != chat:
                states.add("approval: of a child chat")
            elif event["type"] == "input_received":
                states.add(f"message: {event['message']['route']}")
            elif event["type"] == "chat_deleted":
                states.add("chat deleted")
    states.update(f"error: {call.error}" for call in record.calls if call.error)
    for method, key, state in (("tool.call", "op", "op"), ("input.send", "id", "message:")):
        sent = Counter(call.params.get(key) for call in record.calls if call.method == method and call.result)
        if any(count > 1 for id, count in sent.items() if id):
            states.add(f"{state} sent again")
    return states
