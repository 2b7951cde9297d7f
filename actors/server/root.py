"""The actor tree, built from parts that touch the world. The server and the simulation both run this."""

import sqlite3
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import trio

from stagedoor.actors.chat.budget import Budget
from stagedoor.actors.chat.directory import Chats
from stagedoor.actors.chat.disk_share import DiskShare
from stagedoor.actors.chat.review.displaced import remove_displaced
from stagedoor.actors.chat.services import Agents, Services
from stagedoor.actors.door.router import Operator, Router
from stagedoor.actors.door.task import Door
from stagedoor.actors.door.watchers import Watchers
from stagedoor.actors.draft.interface import Drafts
from stagedoor.actors.draft.space import Disk
from stagedoor.actors.journal.actor import Journal
from stagedoor.actors.journal.retention import Retention
from stagedoor.actors.journal.rows import Entry
from stagedoor.actors.journal.store import Store
from stagedoor.actors.server.config import Config
from stagedoor.actors.server.notifier import Notifier, notices_of
from stagedoor.actors.server.workspaces import Workspaces
from stagedoor.actors.shell.actor import ShellRunner
from stagedoor.actors.shell.rules.book import RuleBook
from stagedoor.actors.workspace.files import Files
from stagedoor.protocol.errors import RpcError
from stagedoor.runtime.actor import Actor, Mailbox
from stagedoor.runtime.io_process import Channel, IoProcess
from stagedoor.runtime.offload import Offload
from stagedoor.runtime.sandbox.hosts import Host
from stagedoor.runtime.sandbox.processes import Processes
from stagedoor.runtime.supervisor import Child, Policy, Supervised, supervise

_POLICY = Policy()
_RECOVERY_SECONDS = 30
_SPARE_THREADS = 4


@dataclass(frozen=True, slots=True, kw_only=True)
class Parts:
    config: Config
    store: Store
    folders: Sequence[tuple[str, str, Files]]  # name, root and files of each workspace
    processes: Processes
    drafts: Drafts | None
    agents: Agents
    threads: Callable[[int], Offload]  # makes a pool of so many
    now: Callable[[], float]
    new_id: Callable[[], str]
    environment: Mapping[str, str]
    attachments: str
    displaced: str
    hidden: Sequence[str]
    state_disk: Callable[[], Disk] = lambda: Disk(0, 0)  # which is never low
    door: Host | None = None
    io_process: IoProcess | None = None  # without it, threads do all
    journal_channel: Channel[sqlite3.Connection] | None = None


class Root:
    """The root supervisor. Its children start in order, and stop in reverse."""

    def __init__(self, parts: Parts, operator: Operator, listen: Callable[[], Awaitable[None]]) -> None:
        config, limits = parts.config, parts.config.limits
        self.children: list[Supervised] = [parts.io_process] if parts.io_process else []
        self.events_total = 0
        self._config = config
        self._stopping = trio.Event()
        self._watchers = Watchers()

        journal = self._add(
            "journal", Journal, parts.store, parts.threads(1), self._publish, parts.journal_channel
        )
        remove_files = partial(remove_displaced, parts.displaced, parts.threads(1))
        self.children.append(Retention(journal, limits, parts.now, remove_files))
        self.workspaces = Workspaces(limits, parts.threads, parts.io_process)
        self.children.append(self.workspaces)
        for name, root, files in parts.folders:
            self.workspaces.serve(name, root, files)
        shell = self._add("shell", ShellRunner, limits, parts.processes)
        self._notifier = None
        if config.notify.command:
            arguments = (config.notify.command, parts.environment, parts.processes)
            self._notifier = self._add("notifier", Notifier, *arguments)
        self.services = Services(
            limits=limits,
            journal=journal,
            workspaces=self.workspaces.served,
            shell=shell,
            processes=parts.processes,
            drafts=parts.drafts,
            agents=parts.agents,
            rulebook=RuleBook(config.shell, config.network, parts.store.rules()),
            budget=Budget(limits),
            disk_share=DiskShare(parts.state_disk, parts.drafts),
            offload=parts.threads(_SPARE_THREADS),
            now=parts.now,
            new_id=parts.new_id,
            environment=parts.environment,
            attachments=parts.attachments,
            displaced=parts.displaced,
            hidden=parts.hidden,
            door=parts.door,
            path_guard=config.server.path_guard,
        )
        self.chats = Chats(self.services)
        if parts.drafts:
            parts.drafts.tell = self.chats.post
        if isinstance(parts.drafts, Supervised):
            self.children.append(parts.drafts)
        self.children.append(self.chats)
        self.router = Router(self.services, self.chats, self._watchers, operator, parts.store.deletions)
        self.children.append(Door(self.router, listen))

    async def run(self, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED) -> None:
        """Start, recover, and run until `stop`."""
        async with trio.open_nursery() as nursery:
            await nursery.start(supervise, self.children, self._stopping)
            # A damaged journal has been logged, and fails the health check.
            with trio.move_on_after(_RECOVERY_SECONDS), suppress(RpcError):
                await self.chats.recover()
            task_status.started()

    async def stop(self) -> None:
        """Give every open operation its true outcome while the clients still listen; then stop all."""
        with trio.move_on_after(self._config.limits.shutdown_seconds):
            await self.chats.drain()
        self._stopping.set()

    def members(self) -> Iterator[Supervised]:
        """Its children, with each workspace in the place of their supervisor."""
        for child in self.children:
            yield from self.workspaces.children.values() if child is self.workspaces else [child]

    def _add(self, name: str, kind: Callable[..., Actor[Any]], *arguments: object) -> Mailbox[Any]:
        mailbox: Mailbox[Any] = Mailbox(name, self._config.limits.backlog_messages)
        self.children.append(Child(mailbox, partial(kind, mailbox, *arguments), _POLICY))
        return mailbox

    def _publish(self, entry: Entry) -> None:
        self.events_total += len(entry.encoded)
        if entry.step.rules:
            self.services.rulebook.add(entry.step.rules)
        self._watchers.publish(entry)
        if self._notifier is not None:
            for notice in notices_of(entry):
                if notice.event in self._config.notify.on:
                    self._notifier.post(notice)
