"""An ACP agent as a chat sees it: started on demand, and given one turn at a time."""

from collections.abc import Mapping
from functools import partial

import trio

from stagedoor.actors.agent.acp.blocks import BlockMaker, recap
from stagedoor.actors.agent.acp.exchange import Exchange
from stagedoor.actors.agent.acp.narration import Narration
from stagedoor.actors.agent.acp.process import AgentProcess
from stagedoor.actors.agent.acp.program import prepare
from stagedoor.actors.agent.acp.session import Session
from stagedoor.actors.agent.acp.unheard import Unheard
from stagedoor.actors.agent.attached import label_of
from stagedoor.actors.agent.history import Entry, UserEntry
from stagedoor.actors.agent.interface import IN_DRAFT, OptionRefused, Surroundings, Turn, TurnFailed
from stagedoor.actors.agent.settings import AcpSettings, McpSettings
from stagedoor.runtime.reply import Future, Reply

_MAX_PROMPTS = 50  # in one turn

_STOPS = {
    "max_tokens": "The agent stopped at its model's limit of tokens.",
    "max_turn_requests": "The agent stopped at its limit of requests in one turn.",
    "refusal": "The agent's model refused to go on.",
}
_UNHELD = {
    "none": "Views are off: what {name} writes itself lands at once, unreviewed and with no undo. "
    "Only what it asks permission for is held.",
    "copy": "{name} works in a copy of the workspace, and is not confined: what it writes to the real "
    "folder by an absolute path is not held.",
}
_NETWORK = (
    "{name} needs the network for its model, so the commands that it runs itself cannot be cut off from "
    "it. In this sandboxed chat they are held when it asks, unless a rule allows them."
)


class AcpAgent:
    def __init__(
        self,
        name: str,
        settings: AcpSettings,
        mcp: Mapping[str, McpSettings],
        environ: Mapping[str, str],
        surroundings: Surroundings,
    ) -> None:
        self._name = name
        self._settings = settings
        self._mcp = mcp
        self._environ = environ
        self._surroundings = surroundings
        self._chat = surroundings.host()
        self._session: Session | None = None
        self._changing = trio.StrictFIFOLock()  # held while the session is replaced
        self._in_turn = False  # a turn has the session, which is not replaced meanwhile
        self._warned: set[str] = set()

    async def run(self, turn: Turn) -> str:
        """The work goes on in a task of the chat, since a cancel has much to wind up, and a crash nothing."""
        cancel, answer = trio.Event(), Future[str]()
        self._nursery = await self._surroundings.nursery()
        self._nursery.start_soon(self._host, turn, cancel, answer.reply)
        try:
            return await answer.wait()
        finally:
            cancel.set()
            with trio.CancelScope(shield=True):
                await answer.arrival()

    async def adjust(self, change: tuple[str, str] | None) -> None:
        self._nursery = await self._surroundings.nursery()
        session = await self._open(for_turn=False)
        if change:
            session.refused_options = []
            await session.in_time("answer", partial(session.options.set, *change))
        else:
            await session.options.commands_told()

    async def follow_mode(self) -> None:
        if (session := self._session) and not session.spent:
            await self._keep_in_bounds(session)

    async def _host(self, turn: Turn, cancel: trio.Event, reply: Reply[str]) -> None:
        try:
            reply.send(await self._take_turn(turn, cancel))
        except Exception as error:
            reply.fail(error)
        finally:
            reply.fail(TurnFailed("agent_stopped", f"{self._name} was stopped with its chat."))

    async def _take_turn(self, turn: Turn, cancel: trio.Event) -> str:
        narration, entries, session = Narration(turn), [], None
        try:
            entries = await turn.take_input()
            await self._warn(narration)
            if session := await self._open_unless(cancel):
                session.send_notices_to(narration.notice)
                if refusals := session.refused_options:
                    session.refused_options = []
                    raise TurnFailed("option_refused", "\n".join(refusals))
                await self._keep_in_bounds(session)
                if not session.introduced:
                    history = await turn.history()
                    history = history[: len(history) - len(entries)]
                    entries[:0] = await self._introduce(session, history, narration)
                narration.hide(session.process.program.keys)
                takes = session.facts.agent_capabilities.prompt_capabilities
                warn = partial(narration.notice, "attachment")
                blocks = BlockMaker(takes, session.process.root, self._surroundings.attachment_data, warn)
                unheard = Unheard(session, turn, blocks, self._chat.services.limits.agent_stop_seconds)
                unheard.add_messages(entries)
                try:
                    await self._converse(session, turn, narration, unheard, cancel)
                finally:
                    entries = unheard.take()
            return narration.answer
        finally:
            self._in_turn = False
            if session:
                session.send_notices_to(None)
            self._keep_for_later(entries)
            if not self._changing.locked():
                async with self._changing:
                    await self._retire_if_spent()

    async def _converse(
        self, session: Session, turn: Turn, narration: Narration, unheard: Unheard, cancel: trio.Event
    ) -> None:
        for _ in range(_MAX_PROMPTS):
            draft = self._surroundings.draft
            stopped = await Exchange(
                session, self._chat, turn, narration, unheard, cancel, in_draft=draft
            ).run()
            if stopped is None:
                return
            if stopped.stop_reason in _STOPS:
                raise TurnFailed(stopped.stop_reason, _STOPS[stopped.stop_reason])
            if session.process.failure:
                raise session.process.failure
            if not unheard.urgent:
                return
            unheard.add_messages(await turn.take_input())
        raise TurnFailed("too_many_steps", f"The turn was stopped after {_MAX_PROMPTS} prompts.")

    async def _introduce(
        self, session: Session, history: list[Entry], narration: Narration
    ) -> list[UserEntry]:
        """The session is stored only now, since agents cannot load one that was never prompted."""
        session.introduced = True
        if session.loaded:
            return []
        earlier = await self._chat.stored_session()
        self._chat.store_session(session.id)
        advice = session.process.program.preset.overlay_advice
        entries = (
            [UserEntry(text=f"[{advice}]")] if advice and self._chat.services.protection.confined else []
        )
        if self._surroundings.draft:
            entries.append(UserEntry(text=f"[{IN_DRAFT}]"))
        if history and earlier is not None:
            why = "could not load its session" if earlier else "has a new session"
            narration.notice("new_session", f"{self._name} {why}, and was given a recap.")
            entries.append(recap(history))
        return entries

    async def _open_unless(self, cancel: trio.Event) -> Session | None:
        """None after a cancel."""
        result: Session | TurnFailed | None = None
        async with trio.open_nursery() as nursery:

            async def give_up_on_cancel() -> None:
                await cancel.wait()
                nursery.cancel_scope.cancel()

            nursery.start_soon(give_up_on_cancel)
            try:
                result = await self._open(for_turn=True)
            except TurnFailed as failure:
                result = failure
            nursery.cancel_scope.cancel()
        if isinstance(result, TurnFailed):
            raise result
        return result

    async def _open(self, *, for_turn: bool) -> Session:
        """A cancellation may leave a spent session, for `_retire_if_spent`."""
        async with self._changing:
            if self._session and not self._in_turn and not await self._may_go_on(self._session):
                self._session.spent = True
                await self._retire_if_spent()
            if self._session is None:
                self._session = Session(await self._new_process(), self._chat, self._mode_changed)
                try:
                    await self._session.process.start(self._nursery)
                    await self._session.open(await self._chat.stored_session())
                except TurnFailed:
                    await self._retire_if_spent()
                    raise
            self._in_turn |= for_turn
            return self._session

    async def _may_go_on(self, session: Session) -> bool:
        """A process cannot be moved in or out of its confinement, as a change of mode may call for."""
        return session.process.enclosure.bounds == await self._chat.bounds() and await session.is_usable()

    async def _new_process(self) -> AgentProcess:
        services = self._chat.services
        work = partial(prepare, self._name, self._settings, self._mcp, services.environment, self._environ)
        program = await services.offload(work, abandon=True)
        return AgentProcess(program, self._surroundings, self._chat, await self._chat.bounds())

    async def _retire_if_spent(self) -> None:
        session = self._session
        if session and (session.spent or session.process.failure):
            await session.process.close()
            self._session = None

    def _mode_changed(self) -> None:
        self._nursery.start_soon(self.follow_mode)

    async def _keep_in_bounds(self, session: Session) -> None:
        try:
            if told := await session.in_time("answer", session.options.keep_in_bounds):
                session.notice("protection", told)
        except (OptionRefused, TurnFailed):
            session.process.kill("agent_stopped", "would not go back to a mode in which it asks")

    async def _warn(self, narration: Narration) -> None:
        protection, bounds = self._chat.services.protection, await self._chat.bounds()
        warnings = [None if protection.confined else _UNHELD[protection.kind]]
        warnings += [_NETWORK] * (await self._chat.mode() == "sandboxed" and not bounds.gated)
        for warning in warnings:
            if warning and warning not in self._warned:
                self._warned.add(warning)
                narration.notice("protection", warning.format(name=self._name))

    def _keep_for_later(self, entries: list[UserEntry]) -> None:
        for entry in entries:
            news = f"The user wrote this earlier, and it did not reach you: {entry.text}"
            if names := ", ".join(map(label_of, entry.attachments)):
                news += f"\nIt had these attachments, which are not included: {names}"
            elif entry.is_news:
                news = entry.text[1:-1]
            self._chat.tell_agent(news)
