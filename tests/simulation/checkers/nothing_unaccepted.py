"""The disk is touched, and a command is run, only with leave; and what lands is just what was accepted."""

from tests.simulation.record import lines

_YES = ("accepted", "merged")


def check(record):
    for tick, ticket in record.touches:
        intent = record.intents.get(ticket)
        if intent is None or (intent.writing_tick or tick) >= tick:
            yield f"the disk was touched for {ticket} before the journal knew"
        elif not (intent.undoes or _allowed(record, ticket, record.ops[intent.chat, intent.op], tick)):
            yield f"the disk was touched for {ticket} without leave"
    for landing in record.landings:
        if landing.ticket is None:
            yield f"{landing} belongs to no change"
        elif landing.ticket in record.resolutions:
            added = _authored(lines(landing.after) - lines(landing.before))
            if added not in (accepted := _accepted_lines(record, landing.ticket)):
                yield f"{landing} is not what was accepted: {accepted}"
    for process in record.processes:
        op = next((op for op in record.ops.values() if op.command == process.command), None)
        if op is None or record.when(op.started) > process.started_tick:
            yield f"{process.command} ran before the journal knew"
        elif not op.started["op"].startswith("shell-"):  # a person's own
            held = (id for id, pending in record.pendings.items() if pending.get("command") == op.command)
            if not _allowed(record, next(held, None), op, process.started_tick, ("auto", "sandboxed")):
                yield f"{process.command} ran without leave"


def _allowed(record, id, op, tick, free_modes=("auto",)):
    if id in record.pendings:
        answer = record.resolutions.get(id)
        return answer and answer["resolution"] in _YES and record.when(answer) < tick
    modes = record.modes[op.chat]
    at_start = [mode for seq, mode in modes if seq < op.started["seq"]][-1]
    since = [mode for seq, mode in modes if seq > op.started["seq"]]
    # A command's changes follow the mode at its end.
    reviewed_later = op.command and free_modes == ("auto",)
    if at_start in free_modes or (reviewed_later and "auto" in since):
        return True
    return free_modes == ("auto",) and any(
        call.params.get("trust_turn")
        and call.sent_tick < tick
        and record.pendings[call.params["id"]].get("turn", "") == op.started.get("parent")
        for call in record.calls
    )


def _accepted_lines(record, id):
    """Of two answers that each brought a text, the events do not say which one counted."""
    answer, hunks = record.resolutions[id], record.pendings[id]["hunks"]
    if answer["resolution"] == "merged" and "hunks" not in answer:
        texts = [call.params.get("text") for call in record.calls if call.params.get("id") == id]
        return [_authored(lines(text)) for text in texts if text]
    kept = [hunk for hunk in hunks if hunk["index"] in answer.get("hunks", range(len(hunks)))]
    return [_authored(lines("".join(hunk["new_text"] for hunk in kept)) - lines(record.intents[id].base))]


def _authored(some):
    return {line for line in some if not line.startswith("anchor")}
