"""Running one schedule: the steps, then an end in which all work finishes, then the checkers."""

import functools
import itertools
import logging
import random
import traceback
from contextlib import contextmanager
from unittest.mock import patch

import trio
import trio.testing
from trio._core import _run as scheduler

from stagedoor.actors.journal.database import open_database
from tests.simulation.checkers import CHECKERS
from tests.simulation.clients import Client, InboxClient
from tests.simulation.disk import MemoryDisk
from tests.simulation.record import Record
from tests.simulation.server import LIMITS, Life
from tests.simulation.steps import MODES, Steps

_QUIET_SECONDS = 30  # longer than any stall, hang or command
_ENDING_ROUNDS = 60
_MAX_VIRTUAL_SECONDS = 5000
_TABLES = ("chats", "events", "ops", "changes", "contents", "records", "rules", "chat_numbers", "search")


class Violation(AssertionError):
    """`broken` maps the name of each checker that failed to what it said."""

    def __init__(self, broken, record):
        super().__init__("\n".join(f"{name}: {text}" for name, text in broken.items()))
        self.broken = broken
        self.record = record


def simulate(schedule, world=None):
    """Return the record of the run, or raise `Violation`."""
    world = world or World(schedule.seed)
    with _crashes_noted(world), patch.object(scheduler, "_ALLOW_DETERMINISTIC_SCHEDULING", True):
        scheduler._r.seed(schedule.seed)
        try:
            trio.run(world.run, schedule.steps, clock=trio.testing.MockClock(autojump_threshold=0))
        except Exception as error:
            raise Violation({"the run itself": traceback.format_exc()}, world.record) from error
    broken = {}
    for name, check in world.checkers.items():
        if (complaint := next(check(world.record), None)) is not None:
            broken[name] = complaint
    if broken:
        raise Violation(broken, world.record)
    return world.record


class World:
    """What outlives a server: the disk, the journal's file and the clients."""

    checkers = CHECKERS
    life_type = Life
    steps_type = Steps

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.record = record = Record()
        self.disk = MemoryDisk(record)
        self.db = _empty_database()
        self.new_id = map("n{}".format, itertools.count(1)).__next__
        self.callers = [Client("one", record), Client("two", record, binary=True)]
        self.inbox = InboxClient("inbox", record)
        self.life = None
        self._over = False
        record.clients = [*self.callers, self.inbox]

    async def run(self, steps):
        with trio.fail_after(_MAX_VIRTUAL_SECONDS):
            async with trio.open_nursery() as self.nursery:
                self.nursery.start_soon(self._keep_serving)
                await trio.sleep(1)
                idle_tasks = _living_tasks()
                self.create_chats()
                await trio.sleep(1)
                self.connect_all()
                taker = self.steps_type(self)
                for step in steps:
                    taker.take(step)
                    await _gap(step.gap)
                await self.finish_work()
                self.record.rest = self._at_rest(idle_tasks)
                self._over = True
                self.life.shut_down()

    def create_chats(self):
        for mode in ("supervised", self.rng.choice(MODES)):
            self.callers[0].call("chat.create", agent="simulated", mode=mode)

    def files(self):
        return list(self.disk.files)

    def server_ready(self):
        self.connect_all()

    def connect_all(self):
        for client in self.record.clients if self.life.ready else ():
            client.connect(self.life)

    async def _keep_serving(self):
        while not self._over:
            self.life = self.life_type(self)
            try:
                await self.life.run()
            except Exception as error:
                self.record.crashes.append((self.record.tick(), "server", error))
            await trio.sleep(self.rng.choice((0.001, 0.3)))

    async def finish_work(self):
        """With no more faults, and with no cancel: answers alone must bring every operation to its end."""
        record = self.record
        self.disk.error_in = self.disk.kill_in = self.life.hang_in = self.disk.during_write = None
        self.life.store.script = []
        await trio.sleep(_QUIET_SECONDS)
        for _ in range(_ENDING_ROUNDS):
            self.connect_all()
            await trio.sleep(1)
            waiting = record.waiting()
            if not record.open_ops():
                break
            for chat in dict.fromkeys(pending["chat"] for pending in waiting):
                action = self.rng.choice(("accept", "reject"))
                self.callers[0].call("pending.resolve_all", chat=chat, action=action)
            record.inboxes.append((list(self.inbox.shown), [pending["id"] for pending in waiting]))
            await trio.sleep(LIMITS.command_seconds + 2)
        await self._ask_for_promised_turns()
        for _ in range(_ENDING_ROUNDS):  # only so many chats fit in memory at once
            if self.inbox.connected and all(client.watches_all for client in self.callers):
                break
            self.connect_all()
            await trio.sleep(1)
        await trio.sleep(2 * LIMITS.chat_idle_seconds)
        record.inboxes.append((self.inbox.shown, [pending["id"] for pending in record.waiting()]))

    async def _ask_for_promised_turns(self):
        """The `op` that a sender was told must lead somewhere, once the message is delivered."""
        record = self.record
        events = (event for events in record.events.values() for event in events)
        delivered = {message["id"] for event in events for message in event.get("messages", ())}
        for call in list(record.calls):
            if call.method == "input.send" and call.result and call.result["id"] in delivered:
                self.callers[0].call("op.wait", chat=call.params["chat"], op=call.result["op"])
        await trio.sleep(1)

    def _at_rest(self, idle_tasks):
        root = self.life.root
        shell = self.life.member("shell").actor
        return {
            "budgets": {
                "approvals": root.services.budget.count.used,
                "bytes of approvals": root.services.budget.bytes.used,
                "waiters for room": len(root.services.budget.waiting),
                "bytes in flight": root.router.bytes_in_flight,
                "command slots": len(shell.slots.reserved())
                + shell.slots.commands.used
                + shell.slots.jobs.used,
                "replies owed": sum(each.mailbox.owed for each in root.members() if hasattr(each, "mailbox")),
            },
            "leftovers": {
                "tasks": _living_tasks() - idle_tasks,
                "chats in memory": len(root.chats.children),
                **self.life.leftovers(),
            },
            "open sockets": [client.socket for client in self.record.clients if client.connected],
            "stored events": self.db.execute("SELECT chat, body FROM events ORDER BY seq").fetchall(),
            "files": self.files(),
        }


async def _gap(gap):
    if isinstance(gap, float):
        return await trio.sleep(gap)
    for _ in range(gap):
        await trio.lowlevel.checkpoint()


def _living_tasks():
    return trio.lowlevel.current_statistics().tasks_living


@functools.cache
def _database():
    return open_database(None)


def _empty_database():
    """One for all runs, since preparing its statements costs more than a schedule does."""
    for table in _TABLES:
        _database().execute(f"DELETE FROM {table}")
    return _database()


@contextmanager
def _crashes_noted(world):
    record = world.record

    class Handler(logging.Handler):
        def emit(self, entry):
            if entry.exc_info and not world.life.dead:
                actor = getattr(entry, "actor", entry.name)
                record.crashes.append((record.tick(), actor, entry.exc_info[1]))

    log = logging.getLogger("stagedoor")
    with patch.object(log, "handlers", [Handler()]), patch.object(log, "propagate", False):
        yield
