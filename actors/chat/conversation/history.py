"""A chat's stored history. Results come from the outcomes, so no crash can leave a call without one."""

from msgspec import Struct, json, structs

from stagedoor.actors.agent.history import AssistantEntry, Entry, SummaryEntry, UserEntry, result_of
from stagedoor.actors.chat.step import Ledger
from stagedoor.actors.journal.rows import Step
from stagedoor.actors.journal.store import Store
from stagedoor.protocol.errors import RpcError

StoredEntry = UserEntry | AssistantEntry | SummaryEntry
_decode = json.Decoder(StoredEntry).decode
SESSION_KEY = "session"  # of the record that names an ACP agent's own session


class TurnMark(Struct, frozen=True):
    """Where the conversation stood just before a turn."""

    history_start: int
    history_end: int
    seq: int


def mark_turn(ledger: Ledger, turn: str) -> None:
    row = ledger.row
    ledger.step.records["turn", turn] = json.encode(TurnMark(row.history_start, row.history_end, row.seq))


def load_marks(store: Store, chat: str) -> dict[str, TurnMark]:
    return {turn: json.decode(body, type=TurnMark) for turn, body in store.records(chat, "turn").items()}


def mark_of(marks: dict[str, TurnMark], turn: str) -> TurnMark:
    if turn not in marks:
        raise RpcError("unknown_op", f"{turn!r} is no turn to which this conversation can go back")
    return marks[turn]


def cut_history(ledger: Ledger, marks: dict[str, TurnMark], mark: TurnMark) -> None:
    row, records = ledger.row, ledger.step.records
    records |= {("history", _key(number)): None for number in range(mark.history_end, row.history_end)}
    records |= {("turn", turn): None for turn, each in marks.items() if each.seq >= mark.seq}
    records["chat", SESSION_KEY] = b""
    row.history_start, row.history_end = mark.history_start, mark.history_end


def copy_history(store: Store, chat: str, mark: TurnMark, step: Step) -> None:
    """With the outcomes of its calls, for another chat."""
    for key, body in store.records(chat, "history", _key(mark.history_start)).items():
        if int(key) < mark.history_end:
            step.records["history", key] = body
            entry: StoredEntry = _decode(body)
            for call in entry.calls if isinstance(entry, AssistantEntry) else ():
                if (op := store.op(chat, call.op)) and op.outcome:
                    step.ops[op.op] = structs.replace(op, outcome=structs.replace(op.outcome, changes=[]))
    step.records["chat", SESSION_KEY] = b""


def append_entry(ledger: Ledger, entry: StoredEntry) -> None:
    row = ledger.row
    if isinstance(entry, SummaryEntry):
        row.history_start = row.history_end
    ledger.step.records["history", _key(row.history_end)] = json.encode(entry)
    row.history_end += 1


def load_history(store: Store, chat: str, start: int, end: int) -> list[Entry]:
    entries: list[Entry] = []
    for key, body in store.records(chat, "history", _key(start)).items():
        if int(key) < end:
            entry: StoredEntry = _decode(body)
            entries.append(entry)
            for call in entry.calls if isinstance(entry, AssistantEntry) else ():
                op = store.op(chat, call.op)
                entries.append(result_of(call, op.outcome if op else None))
    return entries


def _key(number: int) -> str:
    return f"{number:012d}"
