"""No task, view, process or child chat outlives its owner, and idle chats leave memory."""


def check(record):
    for name, amount in record.rest["leftovers"].items():
        if amount:
            yield f"{name}: {amount}"
    for process in record.processes:
        owners = [op for op in record.ops.values() if op.command == process.command]
        ended = owners[-1].ended_tick if owners else None
        if process.gone_tick is None or (ended and ended < process.gone_tick):
            yield f"{process.command} outlived its operation"
    for op in record.ops.values():
        turn = record.ops.get((op.chat, op.started.get("parent")))
        if turn and turn.outcome and op.events[-1]["seq"] > turn.events[-1]["seq"]:
            yield f"{op.started} outlived its turn"
    for chat, row in record.chats.items():
        if row.parent and row.parent not in record.chats:
            yield f"{chat} outlived its parent"
