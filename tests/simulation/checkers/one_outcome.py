"""Every operation starts once and ends once, and whoever asks is told that outcome, once it is stored."""

from stagedoor.actors.chat.directory import CHAT_POLICY


def check(record):
    for key, op in record.ops.items():
        if (op.count("op_started"), op.count("op_ended")) != (1, 1):
            yield f"{key} has the events {[event['type'] for event in op.events]}"
        elif op.events[-1]["type"] != "op_ended":
            yield f"{key} has {op.events[-1]} after its end"
    for call in record.calls:
        if call.method in ("tool.call", "op.wait", "job.stop") and call.result:
            op = record.ops.get((call.params["chat"], call.result["op"]))
            if op is None or op.outcome != call.result or op.ended_tick > call.answered_tick:
                yield f"{call} is not what the journal held: {op and op.outcome}"
            elif call.params.get("tool", op.tool) != op.tool:
                yield f"{call} got the outcome of another call"
    for left_open in record.shutdowns:
        for op in left_open:
            # A chat that cannot stay up, as on a full disk, leaves its outcomes to the next start.
            if (
                sum(actor == f"chat {op['chat']}" for _, actor, _ in record.crashes)
                <= CHAT_POLICY.max_restarts
            ):
                yield f"an orderly shutdown gave no outcome to {op}"
