"""Talking to a chat's agent over the wire."""


async def send(chat, text, **params):
    """Send a message, and return the op that it went to."""
    return (await chat.call("input.send", text=text, **params))["op"]


async def say(chat, text, **params):
    """Send a message, and return the outcome of its turn."""
    return await chat.outcome(await send(chat, text, **params))


async def waiting(chat, count=1):
    """The chat's approvals, once `count` wait. It must be watched."""

    def still_waiting():
        resolved = {event["id"] for event in chat.wire.seen("pending_resolved", chat=chat.id)}
        added = [event["pending"] for event in chat.wire.seen("pending_added", chat=chat.id)]
        pending = [each for each in added if each["id"] not in resolved]
        return pending if len(pending) >= count else None

    return await chat.wire.until(still_waiting)


async def turn_outcome(chat, number):
    """The outcome of the chat's turn with this number, from 1, of those that this connection saw start."""
    started = await chat.wire.until(
        lambda: chat.wire.seen("op_started", chat=chat.id, tool="turn")[number - 1 :]
    )
    return await chat.outcome(started[0]["op"])


def streamed(chat, stream="text"):
    return "".join(event["text"] for event in chat.wire.seen("output", chat=chat.id, stream=stream))


async def queued(chat):
    queue = await chat.call("queue.list")
    return [message["text"] for message in queue["queue"]], queue["paused"]
