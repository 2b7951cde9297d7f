"""The inbox and every snapshot show just what waits, and each approval is settled once."""


def check(record):
    for shown, waiting in record.inboxes:
        if sorted(shown) != sorted(waiting):
            yield f"the inbox shows {shown}, and {waiting} wait"
    for chat, events in record.events.items():
        added = sorted(event["pending"]["id"] for event in events if event["type"] == "pending_added")
        resolved = sorted(event["id"] for event in events if event["type"] == "pending_resolved")
        if added != resolved or len(set(added)) != len(added):
            yield f"{chat} announced {added}, and settled {resolved}"
    for call in record.calls:
        if call.method == "chat.watch" and call.result:
            events = record.events.get(call.params["chat"], [])[: call.result["seq"]]
            waiting = {event["pending"]["id"] for event in events if event["type"] == "pending_added"}
            waiting -= {event["id"] for event in events if event["type"] == "pending_resolved"}
            if sorted(pending["id"] for pending in call.result["pending"]) != sorted(waiting):
                yield f"the snapshot {call.result} should show {waiting}"
