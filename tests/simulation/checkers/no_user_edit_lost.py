"""A line leaves a file only by a change that was made in the knowledge of it."""

from tests.simulation.record import lines


def check(record):
    for landing in record.landings:
        if (intent := record.intents.get(landing.ticket)) is None:
            continue
        removed = lines(landing.before) - lines(landing.after)
        op = record.ops[intent.chat, intent.op]
        if intent.undoes:
            if intent.undoes in record.unknowable:
                continue
            undone = [each for each in record.landings if each.ticket == intent.undoes]
            known = {line for each in undone for line in lines(each.after) - lines(each.before)}
        else:
            known = lines(intent.base)
        if op.tool == "write_file":
            known -= record.user_lines - _read_by(record, intent.chat, landing.tick)
        if lost := {line for line in removed - known if not line.startswith("anchor")}:
            yield f"{op.tool} {intent.op} lost {lost}"


def _read_by(record, chat, tick):
    reads = [op for op in record.ops.values() if op.chat == chat and op.tool == "read_file" and op.outcome]
    text = "".join(op.outcome["text"] + "\n" for op in reads if op.ended_tick < tick)
    return {line for line in record.user_lines if f"{line}\n" in text}
