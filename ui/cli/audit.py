"""`stagedoor audit`: who decided what in a chat, and when."""

import csv
import sys
from argparse import Namespace
from datetime import UTC, datetime
from typing import Any

from stagedoor.protocol.text import visible
from stagedoor.ui.cli.connecting import client_command
from stagedoor.ui.cli.history import read_history
from stagedoor.ui.cli.lookup import find_chat
from stagedoor.ui.cli.printing import say_json
from stagedoor.ui.client import Client
from stagedoor.ui.wording import DECISIONS

COLUMNS = ("time", "chat", "seq", "action", "by", "op", "id", "kind", "subject", "hunks", "result", "note")

Record = dict[str, Any]


class Trail:
    """Turns events into records. A record names its subject, so that it can be read alone."""

    def __init__(self) -> None:
        self._ops: dict[str, Record] = {}
        self._waiting: dict[str, Record] = {}
        self._reviewed: set[str] = set()

    def record(self, event: dict[str, Any]) -> Record | None:
        fields = self._fields(event)
        if fields is None:
            return None
        time = datetime.fromtimestamp(event.get("time", 0), UTC).isoformat(timespec="milliseconds")
        fields |= {"time": time, "chat": event["chat"], "seq": event["seq"]}
        fields.setdefault("by", event.get("by"))
        return {column: fields.get(column) for column in COLUMNS}

    def _fields(self, event: dict[str, Any]) -> Record | None:
        op = event.get("op", "")
        match event["type"]:
            case "op_started":
                args = event.get("args", {})
                subject = args.get("command") or args.get("path")
                self._ops[op] = {"op": op, "kind": event["tool"], "subject": subject, "by": event.get("by")}
            case "pending_added":
                pending = event["pending"]
                about = {key: pending[key] for key in ("op", "id", "kind")}
                about["subject"] = pending.get("path") or pending.get("command")
                if "host" in pending:  # to allow a host is not to have seen the command
                    about |= {"kind": "host", "subject": pending["host"]}
                else:
                    self._reviewed.add(pending["op"])
                self._waiting[pending["id"]] = about
                return {**about, "action": "proposed", "by": self._ops.get(pending["op"], {}).get("by")}
            case "pending_resolved":
                about = self._waiting.pop(event["id"], {"id": event["id"]})
                answer = {"hunks": event.get("hunks"), "note": event.get("note")}
                return {**about, **answer, "action": event["resolution"]}
            case "host_reached":
                by = self._ops.get(op, {}).get("by")
                return {"action": "reached", "op": op, "kind": "host", "subject": event["host"], "by": by}
            case "cancel_requested":
                return {**self._ops.get(op, {"op": op}), "action": "cancel_requested", "by": event.get("by")}
            case "op_ended":
                return self._ended(op, event["outcome"])
            case "change_applied" | "change_undone":
                action, by = event["type"].removeprefix("change_"), self._ops.get(op, {}).get("by")
                return {"action": action, "op": op, "id": event["id"], "subject": event["path"], "by": by}
            case "chat_changed":
                return {"action": "chat_changed", "subject": event["title"], "result": event["mode"]}
        return None

    def _ended(self, op: str, outcome: dict[str, Any]) -> Record | None:
        """Reads are left out. What ran or landed with nobody asked is marked so."""
        about = self._ops.pop(op, {"op": op})
        reviewed = op in self._reviewed or about.get("kind") in DECISIONS
        self._reviewed.discard(op)
        acted = outcome.get("changes") or about.get("kind") in ("run_shell", "job")
        if not (reviewed or acted or outcome["status"] == "cancelled"):
            return None
        action = "ended_unasked" if acted and not reviewed else "ended"
        changes = " ".join(outcome.get("changes", ())) or None
        return {**about, "action": action, "id": changes, "result": outcome["status"]}


@client_command
async def audit(client: Client, args: Namespace) -> int:
    chat = await find_chat(client, args.chat)
    trail = Trail()
    table = csv.writer(sys.stdout, lineterminator="\n")
    if args.format == "csv":
        table.writerow(COLUMNS)

    def take(event: dict[str, Any]) -> None:
        if record := trail.record(event):
            if args.format == "csv":
                table.writerow(map(_cell, record.values()))
            else:
                say_json(record)

    await read_history(client, chat, 0, take)
    return 0


def _cell(value: Any) -> str:
    if value is None:
        return ""
    text = visible(" ".join(map(str, value)) if isinstance(value, list) else str(value))
    # A spreadsheet would run a cell that starts like a formula.
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
