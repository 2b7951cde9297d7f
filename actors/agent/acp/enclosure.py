"""What one life of an agent's process may reach: its folders, the person's credentials, and the network."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial

import trio

from stagedoor.actors.agent.acp.program import Program
from stagedoor.actors.agent.host import Bounds, Host
from stagedoor.actors.draft.interface import View
from stagedoor.actors.draft.surface import Access
from stagedoor.runtime.sandbox.processes import Launch, Tree

_LOGIN_SECONDS = 0.5


class Enclosure:
    def __init__(self, program: Program, chat: Host, bounds: Bounds) -> None:
        self.bounds = bounds
        self._program = program
        self._chat = chat
        self._home = program.home if chat.services.protection.confined else None
        self._sharing = trio.Lock()
        self._tree: Tree | None = None
        self._own_ports: set[int] = set()
        self._ran_command = trio.Event()

    @property
    def access(self) -> Access:
        program, home = self._program, self._home
        writable = [*program.writable, *(home.writable if home else ())]
        return Access(
            network=not self.bounds.gated,
            writable=writable,
            readable=program.readable,
            protected=home.protected if home else (),
            credentials=self.bounds.credentials,
            logins=[*writable, *program.logins],
        )

    @asynccontextmanager
    async def around(
        self, view: View | None, root: str, tell: Callable[[str], None]
    ) -> AsyncIterator[Launch]:
        """How to start it, for as long as the block lasts. `tell` gets what the gate has to say to it."""
        program, env = self._program, {**self._program.env, "PWD": root}
        if view and self._home:
            env |= await self._chat.services.offload(partial(self._home.furnish, await view.outlets()))
        try:
            if view and self.bounds.gated:
                launch = Launch(program.argv, root, program.preset.gated_env | env)
                async with self._chat.gate(view, launch, program.hosts, program.host_rules, tell) as gated:
                    yield gated
            else:
                launch = Launch(program.argv, root, env)
                yield await view.launch(launch) if view else launch
        finally:
            await self.share_login()

    async def share_login(self) -> None:
        """No cancellation stops this."""
        if self._home:
            with trio.CancelScope(shield=True):
                async with self._sharing:
                    await self._chat.services.offload(self._home.share_login)

    async def keep_sharing_login(self) -> None:
        """While it works, and so may renew it."""
        while self._home:
            try:
                await trio.sleep(_LOGIN_SECONDS)
            finally:
                await self.share_login()

    async def before_command(self) -> None:
        """What it listens on until now is for its own use."""
        if self._tree and not self._ran_command.is_set():
            self._own_ports = set(await self._tree.listening())
            self._ran_command.set()

    async def keep_links(self, view: View | None, tree: Tree) -> None:
        """Behind the gate, nobody could reach a server that one of its commands leaves running."""

        async def listening() -> dict[int, str]:
            return {port: at for port, at in (await tree.listening()).items() if port not in self._own_ports}

        if view and self.bounds.gated:
            self._tree = tree
            await self._ran_command.wait()
            await self._chat.keep_links(view, listening)
