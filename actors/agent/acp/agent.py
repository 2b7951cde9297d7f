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
from stagedoor.actors.agent.history import Entry, UserEntry
from stagedoor.actors.agent.interface import Surroundings, Turn, TurnFailed
from stagedoor.actors.agent.settings import AcpSettings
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
        self, name: str, settings: AcpSettings, environ: Mapping[str, str], surroundings: Surroundings
    ) -> None:
        assert surroundings.host is not None
        self._name = name
        self._settings = settings
        self._environ = environ
        self._surroundings = surroundings
        self._chat = surroundings.host()
        self._session: Session | None = None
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

    async def _host(self, turn: Turn, cancel: trio.Event, reply: Reply[str]) -> None:
        try:
            reply.send(await self._take_turn(turn, cancel))
        except Exception as error:
            reply.fail(error)
        finally:
            reply.fail(TurnFailed("agent_stopped", f"{self._name} was stopped with its chat."))

    async def _take_turn(self, turn: Turn, cancel: trio.Event) -> str:
        narration, entries = Narration(turn), []
        await self._retire_if_spent()
        try:
            history = [] if self._session else await turn.history()
            entries = await turn.take_input()
            await self._warn(narration)
            if self._session is None:
                earlier = await self._chat.stored_session()
                self._session = await self._start(earlier, cancel)
                if self._session and not self._session.loaded:
                    entries[:0] = self._introduction(
                        self._session, [] if earlier is None else history, narration
                    )
            if session := self._session:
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
            self._keep_for_later(entries)
            await self._retire_if_spent()

    async def _converse(
        self, session: Session, turn: Turn, narration: Narration, unheard: Unheard, cancel: trio.Event
    ) -> None:
        for _ in range(_MAX_PROMPTS):
            stopped = await Exchange(session, self._chat, turn, narration, unheard, cancel).run()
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

    def _introduction(self, session: Session, lost: list[Entry], narration: Narration) -> list[UserEntry]:
        advice = session.process.program.preset.overlay_advice
        entries = (
            [UserEntry(text=f"[{advice}]")] if advice and self._chat.services.protection.confined else []
        )
        if lost:
            narration.notice(
                "new_session", f"{self._name} could not load its session, and was given a recap."
            )
            entries.append(recap(lost))
        return entries

    async def _start(self, earlier: str | None, cancel: trio.Event) -> Session | None:
        """None after a cancel."""
        services = self._chat.services
        program = await services.offload(
            partial(prepare, self._name, self._settings, services.environment, self._environ), abandon=True
        )
        session = Session(AgentProcess(program, self._surroundings, self._chat))
        failure, ready = None, False
        async with trio.open_nursery() as nursery:

            async def give_up_on_cancel() -> None:
                await cancel.wait()
                nursery.cancel_scope.cancel()

            await session.process.start(self._nursery)
            nursery.start_soon(give_up_on_cancel)
            try:
                await session.open(earlier, services.limits.agent_start_seconds)
                ready = True
            except TurnFailed as error:
                failure = error
            nursery.cancel_scope.cancel()
        if not ready:
            await session.process.close()
            if failure:
                raise failure
            return None
        self._chat.store_session(session.id)
        return session

    async def _retire_if_spent(self) -> None:
        session = self._session
        if session and (session.spent or session.process.failure):
            self._session = None
            await session.process.close()

    async def _warn(self, narration: Narration) -> None:
        warnings = [_UNHELD.get(self._chat.services.protection.kind)]
        warnings += [_NETWORK] * (await self._chat.mode() == "sandboxed")
        for warning in warnings:
            if warning and warning not in self._warned:
                self._warned.add(warning)
                narration.notice("protection", warning.format(name=self._name))

    def _keep_for_later(self, entries: list[UserEntry]) -> None:
        for entry in entries:
            news = f"The user wrote this earlier, and it did not reach you: {entry.text}"
            if names := ", ".join(each.path or each.name for each in entry.attachments):
                news += f"\nIt had these attachments, which are not included: {names}"
            elif entry.text.startswith("[") and entry.text.endswith("]"):
                news = entry.text[1:-1]
            self._chat.tell_agent(news)
