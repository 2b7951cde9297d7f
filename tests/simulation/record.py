"""What really happened in a run, noted at the edges of the server. The checkers read only this."""

import itertools
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from msgspec import json

WRITE_TOOLS = ("write_file", "edit_file", "delete_file")


class Injected(Exception):
    """A crash that the schedule asked for."""


def lines(data):
    text = data.decode() if isinstance(data, bytes) else data or ""
    return set(text.splitlines())


@dataclass
class Operation:
    chat: str
    started: dict
    events: list = field(default_factory=list)
    outcome: dict | None = None
    ended_tick: int | None = None

    @property
    def tool(self):
        return self.started["tool"]

    @property
    def command(self):
        return self.started.get("args", {}).get("command")

    def count(self, type):
        return sum(event["type"] == type for event in self.events)


@dataclass
class Intent:
    """A change as the journal first heard of it."""

    chat: str
    op: str
    undoes: str | None
    base: bytes | None
    writing_tick: int | None = None


@dataclass
class Landing:
    """The server changed a file of the project."""

    tick: int
    ticket: str | None
    path: str
    before: bytes | None
    after: bytes | None


class Record:
    def __init__(self):
        self.tick = itertools.count(1).__next__  # orders all that is noted here
        self.reached = Counter()
        # The journal, as committed.
        self.events = defaultdict(list)
        self.event_ticks = {}
        self.chats = {}  # the row of each, until it is deleted
        self.modes = defaultdict(list)  # (seq, mode)
        self.ops = {}
        self.pendings = {}  # as announced in their own chats
        self.resolutions = {}
        self.intents = {}
        # The disk, the processes and the agents.
        self.landings = []
        self.touches = []  # (tick, ticket): any change to the disk, temp files and folders too
        self.disturbed = set()  # tickets whose file others had changed before recovery looked
        self.unknowable = set()  # those for which they had made it look like the opposite
        self.user_lines = set()
        self.processes = []
        self.heard = []  # (chat, text) that agents were given
        # With drafts. A line is a path and a text.
        self.verdicts = []
        self.unasked = []  # (added, removed) lines: what the server did to the real folder between verdicts
        self.command_lines = defaultdict(set)
        self.user_deletes = []  # (tick, path)
        self.pictures = {}  # the lines that each chat sees in the end
        self.real = set()  # and those of the real folder
        # The clients, and the server's own state.
        self.calls = []
        self.clients = []
        self.crashes = []  # (tick, actor, error)
        self.faults = []  # (tick, kind)
        self.shutdowns = []  # for each, the operations that it left open
        self.inboxes = []  # (as a UI shows it, as the journal has it) at quiet moments
        self.rest = None  # the server, once all work is over

    def fault(self, kind):
        self.faults.append((self.tick(), kind))
        self.reached[kind] += 1

    def waiting(self):
        return [pending for id, pending in self.pendings.items() if id not in self.resolutions]

    def open_ops(self):
        return [op for op in self.ops.values() if op.outcome is None]

    def when(self, event):
        return self.event_ticks[event["chat"], event["seq"]]

    def landings_of(self, op):
        key = op.chat, op.started["op"]
        intents = ((each, self.intents.get(each.ticket)) for each in self.landings)
        return [each for each, intent in intents if intent and (intent.chat, intent.op) == key]

    def committed(self, entry):
        chat, step, tick = entry.chat.id, entry.step, self.tick()
        if chat not in self.modes:
            self.modes[chat].append((0, entry.chat.mode))
        self.chats[chat] = entry.chat
        for encoded in entry.encoded:
            self._event(json.decode(encoded.json), tick)
        for id, row in step.changes.items():
            if id in step.contents and row and id not in self.intents:
                before = getattr(step.contents[id], "before", None)  # a set has none
                self.intents[id] = Intent(chat, row.op, row.undoes, before and before.data)
            if row and row.state == "writing":
                self.intents[id].writing_tick = self.intents[id].writing_tick or tick
        if step.erase:
            del self.chats[chat]

    def _event(self, event, tick):
        chat, type = event["chat"], event["type"]
        self.events[chat].append(event)
        self.event_ticks[chat, event["seq"]] = tick
        if type == "op_started":
            self.ops.setdefault((chat, event["op"]), Operation(chat, event))
        elif type == "pending_added" and event["pending"]["chat"] == chat:
            self.pendings[event["pending"]["id"]] = event["pending"]
        elif type == "pending_resolved" and self.pendings[event["id"]]["chat"] == chat:
            self.resolutions[event["id"]] = event
        elif type == "chat_changed":
            self.modes[chat].append((event["seq"], event["mode"]))
        if op := self.ops.get((chat, event.get("op"))):
            op.events.append(event)
            if type == "op_ended" and op.outcome is None:
                op.outcome, op.ended_tick = event["outcome"], tick
