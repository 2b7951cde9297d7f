"""Each message that was taken is delivered exactly once, or still waits, or was removed by a person."""

from collections import Counter


def check(record):
    removals = {call.params["id"] for call in record.calls if call.method == "queue.remove"}
    cancelled = {call.params["op"] for call in record.calls if call.method == "op.cancel"}
    sent = [call.result for call in record.calls if call.method == "input.send" and call.result]
    removals |= {each["id"] for each in sent if each["op"] in cancelled}
    received = Counter()
    for chat, events in record.events.items():
        taken, delivered, queue, removable = Counter(), Counter(), [], set()
        for event in events:
            if event["type"] == "input_received":
                taken.update(_texts([event["message"]]))
            elif event["type"] == "input_delivered":
                delivered.update(_texts(event["messages"]))
            elif event["type"] == "queue_changed":
                queue = event["queue"]
                removable.update(_texts(message for message in queue if message["id"] in removals))
        placed = delivered + Counter(_texts(queue))
        heard = Counter(line for where, text in record.heard if where == chat for line in _lines(text))
        for text in taken | placed | heard:
            if taken[text] != 1 or placed[text] > 1 or not (placed[text] or text in removable):
                yield f"{text!r} was taken {taken[text]} times, and delivered or queued {placed[text]} times"
            if heard[text] > delivered[text]:
                yield f"the agent heard {text!r} {heard[text]} times"
        received += taken
    for call in record.calls:
        if call.method == "op.wait" and call.error == "unknown_op":
            yield f"{call.params['op']} was promised, and is unknown"
        if call.method == "input.send" and call.result:
            yield from (f"{text!r} was lost" for text in _lines(call.params["text"]) if not received[text])


def _texts(messages):
    return [line for message in messages for line in _lines(message["text"])]


def _lines(text):
    return [line for line in text.splitlines() if line.startswith("message")]
