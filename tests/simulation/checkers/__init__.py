"""The invariants. Each checker reads the record of a run, and yields a complaint for each breach."""

from importlib import import_module

_NAMES = (
    "one_outcome",
    "outcome_agrees_with_disk",
    "nothing_unaccepted",
    "no_user_edit_lost",
    "one_history",
    "no_approval_missed",
    "budgets_return",
    "nothing_left",
    "life_cycle",
    "calls_answered",
    "messages_once",
    "no_other_crash",
)
CHECKERS = {name: import_module(f"{__name__}.{name}").check for name in _NAMES}
