"""No budget is overdrawn, and each is back at zero when the work is over."""

from tests.simulation.server import LIMITS


def check(record):
    for name, amount in record.rest["budgets"].items():
        if amount:
            yield f"{name}: {amount}"
    for chat, events in record.events.items():
        held = set()
        for event in events:
            if event["type"] == "pending_added" and event["pending"]["chat"] == chat:
                held.add(event["pending"]["id"])
            elif event["type"] == "pending_resolved":
                held.discard(event["id"])
            if len(held) > LIMITS.pending_per_chat:
                yield f"{chat} held {held}"
