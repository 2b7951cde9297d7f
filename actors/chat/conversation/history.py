"""A chat's stored history. Results come from the outcomes, so no crash can leave a call without one."""

from msgspec import json

from stagedoor.actors.agent.history import AssistantEntry, Entry, SummaryEntry, UserEntry, result_of
from stagedoor.actors.chat.step import Ledger
from stagedoor.actors.journal.store import Store

StoredEntry = UserEntry | AssistantEntry | SummaryEntry
_decode = json.Decoder(StoredEntry).decode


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
