"""The states that schedules with drafts must reach, or else they prove little."""

REQUIRED = (
    "draft.accept applied",
    "draft.accept conflict",
    "draft.accept failed",
    "draft.accept stale_draft",
    "draft.accept cut off, and landed",
    "draft.accept cut off, and not landed",
    "draft.discard done",
    "change.undo applied",
    "kill in a write",
    "chat crash",
    "draft crash",
)


def reached(record):
    states = {state for state, count in record.reached.items() if count}
    for verdict in record.verdicts:
        cut_off = f"cut off, and {'landed' if verdict.added else 'not landed'}"
        states.add(f"{verdict.method} {cut_off if verdict.result in (None, 'internal') else verdict.result}")
    return states
