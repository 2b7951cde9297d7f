"""The life of an operation: every transition, in one table.

An operation is born `queued`. It is `held` while a person decides whether it may start, and `running`
once its effect may have begun. A cancel is the outcome only where nothing had started; a running
operation is asked to stop, and ends with whatever really happened.
"""

from typing import Literal

OpenState = Literal["queued", "held", "running"]
Status = Literal["ok", "rejected", "conflict", "failed", "cancelled", "timed_out", "lost"]

TRANSITIONS: dict[OpenState, dict[OpenState | Status, str]] = {
    "queued": {
        "held": "needs approval",
        "running": "starts unasked",
        "ok": "nothing to change",
        "failed": "refused",
        "timed_out": "the disk hung",
        "cancelled": "cancel",
        "lost": "crash",
    },
    "held": {
        "running": "write accepted",
        "queued": "command accepted",
        "rejected": "reject",
        "cancelled": "cancel",
        "lost": "crash",
    },
    "running": {
        "ok": "done",
        "failed": "error",
        "rejected": "all that an ACP agent wrote or asked was rejected",
        "conflict": "the file changed",
        "timed_out": "stopped: out of time",
        "cancelled": "stopped: asked to",
        "lost": "crash",
    },
}


def check_transition(state: OpenState, target: OpenState | Status) -> None:
    if target not in TRANSITIONS[state]:
        raise ValueError(f"an operation cannot go from {state} to {target}")
