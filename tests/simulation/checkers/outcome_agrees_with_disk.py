"""What is reported as written was written, once, and nothing else was."""

from stagedoor.actors.chat.review.landing import UNKNOWN
from tests.simulation.disk import is_temp
from tests.simulation.record import WRITE_TOOLS


def check(record):
    disturbed, unknowable = (
        {(record.intents[id].chat, record.intents[id].op) for id in tickets}
        for tickets in (record.disturbed, record.unknowable)
    )
    disk_failed = any(kind == "disk error" for _, kind in record.faults)
    for key, op in record.ops.items():
        landings, outcome = record.landings_of(op), op.outcome
        if outcome is None:
            continue
        if any(each.tick > op.ended_tick for each in landings):
            yield f"{key} wrote after it had ended as {outcome}"
        if outcome["status"] == "lost" and UNKNOWN in outcome["text"]:  # a job tool may only quote it
            if key not in disturbed and not disk_failed:
                yield f"{key} ended in doubt, though the disk could tell"
            continue
        if key in unknowable:
            continue
        tickets, status = sorted(each.ticket for each in landings), outcome["status"]
        if op.tool == "undo":
            agrees = len(tickets) == (status == "ok" and bool(outcome.get("diff")))
        else:
            agrees = tickets == sorted(outcome.get("changes", ()))
        if op.tool == "undo" and "just as" in outcome["text"]:
            agrees = len(tickets) == 1
        if not agrees or (tickets and status != "ok" and (op.tool in WRITE_TOOLS or status != "lost")):
            yield f"{key} wrote {tickets}, and ended as {outcome}"
    yield from _check_answers(record)
    if not disk_failed:  # which may hit the clearing up itself
        yield from (f"{path} was left behind" for path in record.rest["files"] if is_temp(path))


def _check_answers(record):
    landed = {each.ticket: each.tick for each in record.landings}
    for call in record.calls:
        if not call.method.startswith("pending.resolve") or not call.result:
            continue
        for answer in call.result.get("results", [call.result]):
            id = answer["id"]
            wrote = landed.get(id, call.answered_tick) < call.answered_tick
            knowable = id not in record.unknowable and UNKNOWN not in answer.get("text", "")
            if knowable and wrote != (answer["result"] == "applied"):
                yield f"{answer} was answered, and the disk says {wrote}"
