"""The promises of drafts. Each checker reads the record of a run, and yields a complaint for each breach."""

from tests.simulation.checkers import CHECKERS as GENERAL
from tests.simulation.record import lines

_ALSO = ("one_outcome", "one_history", "budgets_return", "nothing_left", "calls_answered", "no_other_crash")
_UNKNOWN = (None, "internal")


def only_what_was_seen_lands(record):
    """A line, also the person's own, enters or leaves the real folder only by a verdict that showed it."""
    for added, removed in record.unasked:
        if added or removed:
            yield f"with no verdict, the server added {added} and removed {removed}"
    for verdict in record.verdicts:
        adds, removes = (
            (set(), set()) if verdict.method == "draft.discard" else (verdict.adds, verdict.removes)
        )
        if unseen := _own((verdict.added - adds) | (verdict.removed - removes)) - _carried(verdict):
            yield f"{unseen} changed unseen in {verdict}"


def all_or_nothing(record):
    """An accept or an undo lands wholly or not at all, as its answer and `change.list` say."""
    for verdict in record.verdicts:
        if verdict.method == "draft.discard" or verdict.stuck:
            continue
        wrote = _own(verdict.added | verdict.removed)
        if verdict.result == "applied" or (wrote and verdict.result in _UNKNOWN):
            deleted = {path for tick, path in record.user_deletes if tick > verdict.tick}
            missing = _own((verdict.adds - verdict.real) | (verdict.removes & verdict.real))
            if missing := {line for line in missing if line[0] not in deleted | _made_anew(record, verdict)}:
                yield f"{missing} did not change in {verdict}"
        elif wrote:
            yield f"{wrote} changed in {verdict}"
        if verdict.method == "draft.accept" and wrote and verdict.chat in record.chats and not verdict.listed:
            yield f"{verdict} cannot be undone"
    if record.rest["files"] and not any(verdict.stuck for verdict in record.verdicts):
        yield f"{record.rest['files']} stayed in the real folder"


def an_ended_write_survives(record):
    """What an `ok` operation wrote stays in its draft until it lands, is discarded, or is replaced."""
    doomed = {call.params["chat"] for call in record.calls if call.method == "chat.delete"}
    for chat, picture in record.pictures.items():
        if chat in doomed:
            continue
        ops = [op for op in record.ops.values() if op.chat == chat]
        decided = [each for each in record.verdicts if each.chat == chat]
        gone = {line for each in decided for line in each.added}
        gone |= {line for each in decided if _may_have_discarded(each) for line in each.adds}
        replacers = [op for op in ops if op.tool in ("write_file", "delete_file") and _may_have_written(op)]
        for op in ops:
            later = [it for it in replacers if it is not op and it.ended_tick >= record.when(op.started)]
            replaced = {it.started["args"]["path"] for it in later}
            for line in _written(record, op) - picture - gone if op.outcome["status"] == "ok" else ():
                if line[0] not in replaced:
                    yield f"{chat} has lost {line}"


def a_discard_lasts(record):
    for verdict in record.verdicts:
        if verdict.method == "draft.discard" and verdict.result == "done":
            written = {line for line in verdict.adds if line[1].startswith("agent")}
            landed = {line for each in record.verdicts for line in each.added}
            if back := written & record.pictures.get(verdict.chat, set()) - landed:
                yield f"{back} came back after {verdict}"


def no_deletion_is_made_up(record):
    for chat, picture in record.pictures.items():
        ops = (op for op in record.ops.values() if op.chat == chat and op.tool == "delete_file")
        deleted = {op.started["args"]["path"] for op in ops}
        if missing := {path for path, _ in record.real} - {path for path, _ in picture} - deleted:
            yield f"{chat} would delete {missing}"


def _carried(verdict):
    """An edit that the person made after looking goes along with a rename that they saw."""
    targets = {path for path, _ in verdict.adds}
    left = {line for line in verdict.removed if line[0] in verdict.moved and line[1].startswith("user")}
    pairs = [(old, new) for old in left for new in verdict.added if new[0] in targets and new[1] == old[1]]
    return {line for pair in pairs for line in pair}


def _made_anew(record, verdict):
    """A rename whose old path is written again is a plain create from then on."""
    ops = [
        op for op in record.ops.values() if op.chat == verdict.chat and op.ended_tick > verdict.looked_tick
    ]
    written = {path for op in ops for path, _ in _written(record, op)}
    return verdict.moved & written


def _own(placed):
    """Anchors come and go with their file."""
    return {line for line in placed if not line[1].startswith("anchor")}


def _may_have_discarded(verdict):
    return verdict.method == "draft.discard" and verdict.result != "stale_draft"


def _may_have_written(op):
    return op.outcome["status"] in ("ok", "lost")


def _written(record, op):
    args = op.started.get("args", {})
    if "could not be collected" in op.outcome["text"]:
        return set()
    if op.command:
        return record.command_lines[op.command] if op.tool == "job" or not args.get("background") else set()
    texts = [args.get("content"), *(edit["new_text"] for edit in args.get("edits", ()))]
    return _own({(args["path"], line) for text in texts for line in lines(text)})


_OWN = (
    only_what_was_seen_lands,
    all_or_nothing,
    an_ended_write_survives,
    a_discard_lasts,
    no_deletion_is_made_up,
)
OWN = {check.__name__: check for check in _OWN}
CHECKERS = OWN | {name: GENERAL[name] for name in _ALSO}
