"""An approval as a permission request."""

import os
from collections.abc import Awaitable, Callable
from typing import Any

from stagedoor.protocol.commands.review import PendingGet, PendingResolve
from stagedoor.protocol.shapes import Pending
from stagedoor.protocol.text import shorten, visible
from stagedoor.ui.acp import content
from stagedoor.ui.acp.editor import Json
from stagedoor.ui.client import Client
from stagedoor.ui.wording import CALL_CHARS, kind_of, subject

_CALL_KINDS = {
    "command": "execute",
    "delete": "delete",
    "rename": "move",
    "host": "fetch",
    "question": "other",
    "plan": "switch_mode",
}


async def describe(client: Client, pending: Pending, root: str, page: str) -> Json:
    """The fields of a tool call that shows the approval whole."""
    detail = await client.call(PendingGet(chat=pending.chat, id=pending.id))
    shown = content.proposal(detail, root)
    if pending.path is not None:
        shown.append(content.prose(f"[Pick hunks, edit the text or add a note on the page]({page})"))
    elif pending.question or pending.plan:
        shown.append(content.prose(f"[Answer in your own words on the page]({page})"))
    verb = {"command": "$", "host": "Let a command reach"}.get(kind_of(pending), kind_of(pending))
    return {
        "title": visible(shorten(f"{verb} {subject(pending)}", CALL_CHARS)),
        "kind": _CALL_KINDS.get(kind_of(pending), "edit"),
        "status": "pending",
        "content": shown,
        "locations": [{"path": os.path.join(root, pending.path)}] if pending.path else [],
    }


async def choose(pending: Pending, ask: Callable[[list[Json]], Awaitable[Any]]) -> PendingResolve | None:
    """None if the person chose nothing, as when they closed the question. It then goes on waiting."""
    choices: dict[str, tuple[str, str, dict[str, Any]]] = {"accept": ("allow_once", "Accept", {})}
    if pending.suggested_rules:
        rules = visible(", ".join(pending.suggested_rules))
        choices["always"] = "allow_always", f"Always allow {rules}", {"always": True}
    if pending.turn is not None and not pending.plan:
        choices["trust_turn"] = "allow_always", "Accept this turn's further writes too", {"trust_turn": True}
    choices["reject"] = "reject_once", "Reject", {}
    options = [{"optionId": id, "kind": kind, "name": name} for id, (kind, name, _) in choices.items()]
    match await ask(options):
        case {"outcome": {"outcome": "selected", "optionId": str(id)}} if id in choices:
            action: Any = "reject" if id == "reject" else "accept"
            return PendingResolve(chat=pending.chat, id=pending.id, action=action, **choices[id][2])
    return None
