"""Every watcher sees the journal's events, in order, with no gap or repeat, and only once they are stored."""

from msgspec import json


def check(record):
    stored = {}
    for chat, body in record.rest["stored events"]:
        stored.setdefault(chat, []).append(json.decode(body))
    for chat, events in record.events.items():
        if [event["seq"] for event in events] != list(range(1, len(events) + 1)):
            yield f"the events of {chat} are numbered {[event['seq'] for event in events]}"
        if stored.get(chat, []) != (events if chat in record.chats else []):
            yield f"the journal does not hold what was committed for {chat}"
    for client in record.clients:
        for chat, seen in client.seen.items():
            events, truth = [event for _, event in seen], record.events.get(chat, [])
            if chat not in record.chats:  # a watcher that lags misses what is deleted before it gets there
                events = [event for event in events if event["type"] != "chat_deleted"]
                truth = truth[: len(events)]
            if events != truth:
                yield f"{client.name} saw {[event['seq'] for event in events]} of {len(truth)} in {chat}"
            elif any(tick < record.when(event) for tick, event in seen):
                yield f"{client.name} saw an event of {chat} before it was stored"
