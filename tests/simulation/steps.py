"""What each kind of step does. A step whose target does not exist does nothing."""

import trio

from tests.simulation.agent import shell_call, write_call
from tests.simulation.disk import PATHS, fresh_text, with_line
from tests.simulation.processes import command_text

MODES = ("supervised", "auto", "supervised", "sandboxed")
_ACTORS = ("journal", "workspace project", "shell", "door")


def _pick(items, number):
    items = list(items)
    return items[number % len(items)] if items else None


class Steps:
    def __init__(self, world):
        self._world = world
        self._record = world.record
        self._disk = world.disk

    def take(self, step):
        self._client = _pick(self._world.callers, step.who)
        self._chat = _pick(self._record.chats, step.who // 2) or "none"
        self._life = self._world.life
        getattr(self, step.kind)(step.how)

    def _call(self, method, /, **params):
        self._client.call(method, **{"chat": self._chat} | params)

    def _tool(self, tool, args):
        self._call("tool.call", op=self._world.new_id(), tool=tool, args=args)

    def _pending(self, how):
        """Now and then one that has been answered."""
        return _pick(self._record.pendings.values() if how % 11 == 10 else self._record.waiting(), how // 7)

    def _op(self, how):
        return _pick(self._record.ops.values() if how % 7 == 6 else self._record.open_ops(), how)

    # Files

    def read(self, how):
        self._tool("read_file", {"path": _pick(PATHS, how)})

    def stage(self, how):
        if how % 5:
            self.read(how)
        self._tool(*write_call(self._world.new_id(), how))

    def answer(self, how):
        if pending := self._pending(how):
            action = "reject" if how % 5 == 4 else "accept"
            params = {"action": action, "trust_turn": how % 3 == 2}
            self._call("pending.resolve", chat=pending["chat"], id=pending["id"], **params)
            if how % 4 == 3:  # a race
                _pick(self._world.callers, how // 4).call("op.cancel", chat=pending["chat"], op=pending["op"])

    def merge(self, how):
        if pending := self._pending(how):
            text = fresh_text(how, f"reviewer {self._world.new_id()}")
            params = {"hunks": [how % 2]} if how % 3 else {"text": text}
            self._call("pending.resolve", chat=pending["chat"], id=pending["id"], action="accept", **params)

    def answer_all(self, how):
        self._call("pending.resolve_all", action="accept" if how % 3 else "reject")

    def undo(self, how):
        if landing := _pick(self._record.landings, how // 3):
            params = _pick(({}, {"id": landing.ticket}, {"since": how // 30}), how)
            self._call("change.undo", chat=self._record.intents[landing.ticket].chat, **params)

    def outside_edit(self, how):
        if how % 5 == 4:
            self._disk.during_write = lambda: self._edit(how)
        else:
            self._edit(how)

    def _edit(self, how):
        path, line = _pick(PATHS, how), f"user {self._world.new_id()}"
        old = self._disk.text(path)
        new = fresh_text(how // 3, line) if old is None else with_line(old, how // 3, line)
        self._disk.save(path, None if how % 13 == 12 else new)
        self._record.user_lines.add(line)

    # Operations

    def command(self, how):
        if how % 11 == 10:
            self._call("input.send", text=f"$ {command_text(self._world.new_id(), how)}")
        else:
            self._tool(*shell_call(self._world.new_id(), how))

    def job(self, how):
        self._tool(*shell_call(self._world.new_id(), how, background=True))

    def use_job(self, how):
        job = _pick((op for op in self._record.ops.values() if op.tool == "job"), how // 5)
        way = _pick(("list_jobs", "read_job", "stop_job", "job.read", "job.stop"), how)
        if job and way != "list_jobs":
            self._chat, args = job.chat, {"job": job.started["op"]}
            self._call(way, **args) if "." in way else self._tool(way, args)
        else:
            self._tool("list_jobs", {})

    def cancel(self, how):
        if op := self._op(how):
            for _ in range(1 + how % 2):
                self._call("op.cancel", chat=op.chat, op=op.started["op"])

    def cancel_all(self, how):
        self._call("chat.cancel")

    def repeat(self, how):
        """Send a call again: as it was, or with other arguments under the same id."""
        calls = [
            c for c in self._record.calls if c.method == "tool.call" or "message" in c.params.get("id", "")
        ]
        if call := _pick(calls[-4:], how):
            other = {"tool": "list_directory", "args": {}} if call.method == "tool.call" else {}
            self._call(call.method, **call.params | (other if how % 5 == 4 else {}))

    def look(self, how):
        if how % 2 and (pending := self._pending(how)):
            self._call("pending.get", chat=pending["chat"], id=pending["id"])
        elif op := self._op(how):
            self._call("op.wait", chat=op.chat, op=op.started["op"])

    # Conversation

    def send(self, how):
        route = _pick((None, None, "steer", "queue", "queue", "interrupt", "coalesce", "stop"), how)
        id = f"message {self._world.new_id()} {how}"
        if route == "stop":
            self._call("input.send", text="stop")
        else:
            # What looks like a path makes it wait for a look at the disk.
            self._call("input.send", text=id + " /dev/null/a.png" * (how % 3 == 2), route=route, id=id)

    def change_queue(self, how):
        events = [event for event in self._record.events.get(self._chat, ()) if "queue" in event]
        message = _pick(events[-1]["queue"], how // 3) if events else None
        if how % 5 == 4 and message:
            sent = (call.result for call in self._record.calls if call.method == "input.send" and call.result)
            if op := next((each["op"] for each in sent if each["id"] == message["id"]), None):
                self._call("op.cancel", op=op)
        elif how % 3 and message:
            self._call("queue.promote" if how % 3 == 1 else "queue.remove", id=message["id"])
        else:
            self._call("queue.resume")

    # Chats and connections

    def new_chat(self, how):
        self._client.call("chat.create", agent="simulated", mode=_pick(MODES, how))

    def delete_chat(self, how):
        if len(self._record.chats) > 1:
            self._call("chat.delete")

    def set_mode(self, how):
        self._call("chat.set_mode", mode=_pick(MODES, how))

    def disconnect(self, how):
        if (client := _pick(self._record.clients, how)).connected:
            client.socket.close()

    def reconnect(self, how):
        self._world.connect_all()

    def open_chat(self, how):
        """As a UI that shows the inbox, and moves from chat to chat."""
        if how % 3:
            self._world.inbox.call("chat.watch", chat=self._chat, after=0 if how % 4 else None)
        else:
            self._world.inbox.call("chat.unwatch", chat=self._chat)

    def stall(self, how):
        if (client := _pick(self._record.clients, how)).connected:
            client.socket.stalled_until = trio.current_time() + _pick((0.5, 5, 20), how // 3)

    # Faults

    def disk_error(self, how):
        self._disk.error_in = how % 24

    def hang(self, how):
        self._life.hang_in = how % 6

    def journal_error(self, how):
        self._life.store.script = [None] * (how % 5) + ["error"] * _pick((1, 1, 2, 8), how // 5)

    def crash_actor(self, how):
        self._crasher(how)()

    def crash_in_write(self, how):
        self._disk.during_write = self._crasher(how)

    def crash_in_commit(self, how):
        self._life.store.script = [None] * (how // 14 % 5) + [self._crasher(how)]

    def _crasher(self, how):
        name = _pick((self._chat,) * 3 + _ACTORS, how)
        return lambda: self._world.life.crash(name, in_loop=how % 2)

    def kill(self, how):
        self._life.kill()

    def kill_in_write(self, how):
        self._disk.kill_in = how % 5

    def edit_and_kill(self, how):
        """The user saves each file between the server's death in a write and its restart."""
        self._disk.kill_in = how % 5

        def edit_and_kill():
            for path in range(len(PATHS)):
                self._edit(how // 15 * 3 + path)
            self._world.life.kill()

        self._disk.kill = edit_and_kill

    def kill_in_commit(self, how):
        self._life.store.script = [None] * (how % 5) + [self._life.kill]

    def shut_down(self, how):
        self._life.shut_down()
