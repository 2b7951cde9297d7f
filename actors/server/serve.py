"""The server: the actor tree on a real disk, real processes and a real port."""

import logging
import os
import secrets
import signal
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import trio
from msgspec import structs

from stagedoor.actors.agent.catalog import NO_AGENT_HINT, Catalog
from stagedoor.actors.door.address import open_port
from stagedoor.actors.door.admission import Admission
from stagedoor.actors.door.connection import serve_connection
from stagedoor.actors.door.router import Peer
from stagedoor.actors.draft.choose import open_drafts
from stagedoor.actors.draft.space import disk_of
from stagedoor.actors.journal.database import join_database, open_database
from stagedoor.actors.journal.reserve import Reserve
from stagedoor.actors.journal.store import Store
from stagedoor.actors.server import status
from stagedoor.actors.server.config import Config
from stagedoor.actors.server.folders import Folders, check_given, name_served
from stagedoor.actors.server.root import Parts, Root
from stagedoor.actors.server.state import State, new_token
from stagedoor.actors.shell.environment import command_environment
from stagedoor.actors.shell.rules.judge import check_pattern
from stagedoor.actors.workspace.files import Files
from stagedoor.actors.workspace.heavy import SplitFolder
from stagedoor.protocol import VERSION
from stagedoor.protocol.commands.base import Done
from stagedoor.protocol.commands.server import ServerFacts, ServerState, TokenRotate, Tokens, WorkspaceAdded
from stagedoor.protocol.errors import RpcError
from stagedoor.runtime.config import StartError
from stagedoor.runtime.http import Pages
from stagedoor.runtime.io_process import IoProcess
from stagedoor.runtime.listener import Listener, ListenerLimits
from stagedoor.runtime.offload import Threads
from stagedoor.runtime.reply import Reply
from stagedoor.runtime.sandbox.hosts import Host
from stagedoor.runtime.sandbox.kept import RealProcesses

log = logging.getLogger(__name__)

# Wrappers such as `timeout` deliver one signal twice.
_ECHO_SECONDS = 1


@dataclass(frozen=True, slots=True, kw_only=True)
class Options:
    folders: Sequence[Path]
    state: Path
    config: Config
    config_path: Path
    host: str
    port: int | None
    pages: Pages


async def serve(options: Options, ready: Callable[[str, Tokens, ServerFacts], None]) -> None:
    """Run until SIGINT or SIGTERM. Raises `StartError` before it listens."""
    config, limits = options.config, options.config.limits
    hidden = [os.path.realpath(options.state), os.path.realpath(options.config_path)]
    roots = check_given(options.folders, hidden[0])
    _check_rules(config)
    with ExitStack() as stack:
        signals = stack.enter_context(trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM))
        state = stack.enter_context(closing(State(Path(hidden[0]))))
        catalog = Catalog(config.agents, os.environ, limits, config.mcp)
        guard = config.server.path_guard
        reserve = Reserve(state.reserve)
        reserve.spend()  # on a full disk, room to start in; the trial of an overlay must have it first
        drafts = await open_drafts(config.view, str(state.folder), hidden, limits, roots)
        store = _open_store(state, reserve, stack)
        names = name_served(store.db, roots, hidden[0])

        def open_folder(root: str) -> Files:
            return SplitFolder(root, limits, path_guard=guard, hidden=hidden)

        io_process = IoProcess(state.writers_lock, limits.io_process_jobs)
        listeners, url = await open_port(options.host, options.port, config.server)
        address = urlsplit(url)
        parts = Parts(
            config=config,
            store=store,
            folders=[(name, root, open_folder(root)) for root, name in names.items()],
            processes=RealProcesses(limits.kill_grace_seconds),
            drafts=drafts,
            door=Host(address.hostname or "", address.port or 0),
            agents=catalog,
            threads=Threads,
            now=time.time,
            new_id=lambda: secrets.token_hex(8),
            environment=command_environment(os.environ, catalog.secret_names()),
            attachments=str(state.attachments),
            displaced=str(state.displaced),
            hidden=hidden,
            state_disk=partial(disk_of, str(state.folder)),
            io_process=io_process,
            journal_channel=io_process.channel(partial(join_database, state.journal)),
        )
        tokens = state.load_tokens()
        server = _Server(options, parts, state, tokens, listeners, url, catalog, open_folder)
        async with trio.open_nursery() as outer:
            async with trio.open_nursery() as nursery:
                await nursery.start(server.root.run)
                if (failure := _announce(state, reserve, url, tokens)) is None:
                    ready(url, tokens, server.facts())
                    await anext(signals)
                outer.start_soon(_exit_at_next, signals)
                await server.root.stop()
            outer.cancel_scope.cancel()
        await catalog.aclose()
    if failure:
        raise StartError(f"cannot write server.json in {state.folder}: {failure.strerror}") from failure


def _announce(state: State, reserve: Reserve, url: str, tokens: Tokens) -> OSError | None:
    reserve.spend()  # on a full disk, the journal may have taken all the room that it was given
    try:
        state.announce(url, tokens)
    except OSError as error:
        return error
    finally:
        reserve.refill()
    return None


async def _exit_at_next(signals: AsyncIterator[int]) -> None:
    """A way out of a stop that hangs. It is as safe as `kill -9`: the next start recovers."""
    began = trio.current_time()
    async for _ in signals:
        if trio.current_time() - began > _ECHO_SECONDS:
            os._exit(1)


class _Server:
    def __init__(
        self,
        options: Options,
        parts: Parts,
        state: State,
        tokens: Tokens,
        listeners: Sequence[trio.abc.Listener[Any]],
        url: str,
        catalog: Catalog,
        open_folder: Callable[[str], Files],
    ) -> None:
        self._state = state
        self._tokens = tokens
        self._url = url
        self._started = time.monotonic()
        self.root = root = Root(parts, self, lambda: listener.serve(listeners))
        self._catalog = catalog
        self._folders = Folders(root, str(state.folder), open_folder)
        config, limits = options.config, options.config.limits
        admission = Admission(
            partial(serve_connection, root.router),
            config.server,
            options.host,
            lambda: self._tokens,
            options.pages,
            lambda: status.prometheus(root),
            partial(status.trouble, root),
        )
        listener: Listener = Listener(
            admission,
            ListenerLimits(
                connections=limits.connections,
                frame_bytes=limits.frame_bytes,
                handshake_seconds=limits.handshake_seconds,
                send_seconds=limits.send_seconds,
                keepalive_seconds=limits.keepalive_seconds,
            ),
        )

    def facts(self) -> ServerFacts:
        services = self.root.services
        agents = services.agents.infos()
        return ServerFacts(
            version=VERSION,
            workspaces=self._folders.infos(),
            agents=agents,
            path_guard=services.path_guard,
            protection=services.protection,
            limits=services.limits,
            agent_hint=None if agents else NO_AGENT_HINT,
            agents_sought=[] if agents else self._catalog.sought(),
        )

    def state(self) -> ServerState:
        uptime = time.monotonic() - self._started
        taken = status.taken_by_chats(self.root)
        return ServerState(
            uptime_seconds=uptime,
            actors=status.actor_tree(self.root),
            gauges=status.gauges(self.root, taken),
            chats=status.chat_usage(taken),
        )

    async def add_workspace(self, path: str) -> WorkspaceAdded:
        return await self._folders.add(path)

    async def remove_workspace(self, name: str) -> Done:
        return await self._folders.remove(name)

    def rotate(self, command: TokenRotate, connection: Peer, reply: Reply[Tokens]) -> None:
        names = ("token", "agent_token") if command.which == "both" else (command.which,)
        tokens = structs.replace(self._tokens, **{name: new_token() for name in names})
        try:
            # On the loop: it is rare and small, and so no connection slips in between.
            self._state.announce(self._url, tokens)
            self._state.save_tokens(tokens)  # last, since it decides what the next start takes
        except OSError as error:
            with suppress(OSError):
                self._state.announce(self._url, self._tokens)
            raise RpcError("internal", f"cannot store the new tokens: {error.strerror}") from error
        self._tokens = tokens
        for other in self.root.router.connections:
            if other is not connection and ("agent_token" if other.caller.agent_token else "token") in names:
                other.scope.cancel()
        reply.send(tokens)


def _open_store(state: State, reserve: Reserve, stack: ExitStack) -> Store:
    if state.tokens.exists() and not (state.journal.exists() and state.journal.stat().st_size):
        log.warning(
            "the journal %s is missing or empty, though this state has been used: starting with no chats. "
            "To get them back, stop and serve a copy that `stagedoor backup` made (--state COPY).",
            state.journal,
        )
    return Store(stack.enter_context(closing(open_database(state.journal))), reserve)


def _check_rules(config: Config) -> None:
    for pattern in (*config.shell.allow, *config.shell.deny):
        try:
            check_pattern(pattern)
        except ValueError as error:
            raise StartError(f"[shell] has a bad rule {pattern!r}: {error}") from error
