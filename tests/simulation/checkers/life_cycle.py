"""A cancel and a timeout are each reported as what they were, and nothing runs twice."""

import math
from collections import Counter

from tests.simulation.processes import TIMEOUT_SECONDS


def check(record):
    for command, count in Counter(process.command for process in record.processes).items():
        if count > 1:
            yield f"{command} ran {count} times"
    processes = {process.command: process for process in record.processes}
    for key, op in record.ops.items():
        if op.count("cancel_requested") > 1:
            yield f"{key} has cancel_requested more than once"
        if op.outcome is None:
            continue
        status = op.outcome["status"]
        if status == "lost" and not record.faults:
            yield f"{key} is lost, and nothing crashed"
        if op.command and "job" not in op.outcome and status != "lost":
            true = _true_statuses(op, processes.get(op.command))
            if status not in true:
                yield f"{key} ended as {op.outcome}, and not as one of {true}"
    for call in record.calls:
        if call.method == "op.cancel" and call.result:
            op, state = record.ops.get((call.params["chat"], call.params["op"])), call.result["state"]
            if op is None:  # the id of a message that has since joined another turn
                continue
            if state == "cancel_requested":
                true = op.count("cancel_requested")
            else:
                true = op.outcome and op.ended_tick < call.answered_tick
            if not true or (state == "cancelled" and op.outcome["status"] != "cancelled"):
                yield f"a cancel was answered {state}, and the events are {op.events}"


def _true_statuses(op, process):
    asked = op.count("cancel_requested") > 0
    if process is None:
        return {"cancelled", "rejected", "failed"}
    if process.stopped_at is None:  # a cancel can still withdraw all its changes
        return {"ok", "cancelled"} if asked else {"ok"}
    is_a_persons = op.outcome["op"].startswith("shell-")  # it runs until they stop it
    deadline = math.inf if is_a_persons else process.started_at + TIMEOUT_SECONDS
    if process.stopped_at < deadline:
        return {"cancelled"} if asked else set()
    tied = any(event["type"] == "cancel_requested" and event["time"] <= deadline for event in op.events)
    return {"timed_out", "cancelled"} if tied else {"timed_out"}
