"""How a chat's rules and tasks reach other actors, and how the answers come back into its loop."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, TypeVar

import trio

from stagedoor.actors.chat.messages import ChatMessage, Resume
from stagedoor.actors.chat.services import Directory, Services
from stagedoor.actors.chat.step import Ledger
from stagedoor.actors.draft.draft import Draft
from stagedoor.actors.draft.interface import Drafts
from stagedoor.actors.draft.settings import DraftKey
from stagedoor.actors.journal.actor import Query
from stagedoor.actors.journal.store import Store
from stagedoor.actors.workspace.changes import Refusal
from stagedoor.actors.workspace.files import Files
from stagedoor.actors.workspace.jobs import DiskJob, Look
from stagedoor.protocol.errors import RpcError
from stagedoor.runtime.actor import Mailbox
from stagedoor.runtime.reply import Future, Reply

R = TypeVar("R")


def _crash(error: Exception) -> None:
    raise error


class Ports:
    """The ports of one life of a chat. None of the plain methods blocks."""

    __slots__ = (
        "_ledger",
        "_mailbox",
        "_nursery",
        "awaited",
        "directory",
        "limits",
        "queries",
        "result_is_near",
        "services",
        "tasks",
    )

    def __init__(
        self,
        ledger: Ledger,
        mailbox: Mailbox[ChatMessage],
        nursery: trio.Nursery,
        services: Services,
        directory: Directory,
    ) -> None:
        self._ledger = ledger
        self._mailbox = mailbox
        self._nursery = nursery
        self.services = services
        self.limits = services.limits
        self.directory = directory
        self.queries: list[Query[Any]] = []  # sent behind the step, so that they see it
        self.tasks = 0
        self.awaited = 0
        self.result_is_near = False  # a quick look has just begun

    @property
    def draft_key(self) -> DraftKey:
        row = self._ledger.row
        return DraftKey(row.owner or row.id, row.root, is_on=row.draft is not None, groups=row.taker.groups)

    @property
    def has_draft(self) -> bool:
        """If not, the chat sees just the real folder."""
        drafts, row = self.services.drafts, self._ledger.row
        return drafts is not None and drafts.exists(row.owner or row.id)

    @property
    def drafts(self) -> Drafts:
        if (root := self._ledger.row.root) not in self.services.workspaces:
            raise not_served(root)
        if self.services.drafts is None:
            raise Refusal("no_view", "A draft needs a view of the folder, and views are off here.")
        return self.services.drafts

    def resume(self, work: Callable[[], object]) -> None:
        self._mailbox.post(Resume(self, work))

    def crash(self, error: Exception) -> None:
        self.resume(partial(_crash, error))

    def reply(
        self, then: Callable[[R], object], otherwise: Callable[[Exception], object] = _crash
    ) -> Reply[R]:
        """A reply that continues in the chat's loop."""
        self.awaited += 1
        return Reply(partial(self._arrive, then), partial(self._arrive, otherwise))

    def _arrive(self, then: Callable[[R], object], result: R) -> None:
        self.awaited -= 1
        self.resume(partial(then, result))

    def query(self, work: Callable[[Store], R], then: Callable[[R], object]) -> None:
        self.queries.append(Query(work, self.reply(then)))

    def serve(self, reply: Reply[R], work: Callable[[Store], R]) -> None:
        """Answer a call straight from the journal. `work` may raise an `RpcError`."""
        chat = self._ledger.row.id

        def unless_erased(store: Store) -> R:
            if not store.has_chat(chat):
                raise RpcError.unknown("chat", chat)
            return work(store)

        self.queries.append(Query(unless_erased, reply))

    def disk(self, job: DiskJob) -> None:
        row = self._ledger.row
        if workspace := self.services.workspaces.get(row.root):
            workspace.mailbox.post(job)
        else:
            job.reply.fail(not_served(row.root))

    def look(
        self,
        work: Callable[[Files], R],
        then: Callable[[R], object],
        refused: Callable[[Refusal], object],
        *,
        slow: bool = False,
    ) -> None:
        self.disk(Look(work, self.reply(then, lambda error: refused(_as_refusal(error))), slow))
        self.result_is_near = not slow

    def look_in_draft(
        self, work: Callable[[Files], R], then: Callable[[R | Refusal], object], *, slow: bool = False
    ) -> None:
        """`look`, at the files as this chat sees them."""

        async def look() -> None:
            try:
                self.resume(partial(then, await self.looked_in_draft(work, slow=slow)))
            except Refusal as refusal:
                self.resume(partial(then, refusal))

        self.spawn(look) if self.has_draft else self.look(work, then, then, slow=slow)

    def answer(self, reply: Reply[R], task: Callable[[], Awaitable[R]]) -> None:
        """Answer a call from a task, which may raise an `RpcError`, or the `Refusal` of a draft."""

        async def answer() -> None:
            try:
                self.resume(partial(self._ledger.send, reply, await task()))
            except Refusal as refusal:
                self.resume(partial(self._ledger.fail, reply, RpcError("draft_failed", refusal.cause)))
            except RpcError as error:
                self.resume(partial(self._ledger.fail, reply, error))

        self.spawn(answer)

    def spawn(self, task: Callable[[], Awaitable[object]]) -> None:
        """Start a task of the chat. It keeps the chat in memory, and touches its state only by `ask`."""
        self.tasks += 1
        self._nursery.start_soon(self._run, task)

    async def start_resident(self, task: Callable[..., Awaitable[object]]) -> object:
        """Start a task that does not keep the chat in memory, as `Nursery.start` does."""
        return await self._nursery.start(task)

    async def ask(self, work: Callable[[Reply[R]], object]) -> R:
        """From a task: run `work` in the chat's loop, and wait for what it sends to the reply."""
        future: Future[R] = Future()
        self.resume(partial(self.guarded, work, future.reply))
        return await future.wait()

    def guarded(self, work: Callable[[Reply[R]], object], reply: Reply[R]) -> None:
        """A refused call fails its reply. Any other exception is a fault, and crashes the chat."""
        try:
            work(reply)
        except RpcError as error:
            self._ledger.fail(reply, error)

    async def looked(self, work: Callable[[Files], R], *, slow: bool = False) -> R:
        """From a task: `look`, and return the result or raise the `Refusal`."""
        future: Future[R] = Future()
        self.disk(Look(work, future.reply, slow))
        try:
            return await future.wait()
        except Exception as error:
            raise _as_refusal(error) from None

    async def looked_in_draft(self, work: Callable[[Files], R], *, slow: bool = False) -> R:
        if not self.has_draft:
            return await self.looked(work, slow=slow)
        disk = await self.drafts.disk(self.draft_key)
        return await self.looked(lambda files: work(files.over(disk)), slow=slow)

    async def in_draft(self, step: Callable[[Draft], R]) -> R:
        """From a task: run a step on the chat's draft. A cancellation waits for it."""
        return await self.drafts.ask(self.draft_key, step)

    async def _run(self, task: Callable[[], Awaitable[object]]) -> None:
        await task()
        self.resume(self._task_ended)

    def _task_ended(self) -> None:
        self.tasks -= 1


def not_served(root: str) -> Refusal:
    return Refusal("unknown_workspace", f"The server was not started on {root}.")


def _as_refusal(error: Exception) -> Refusal:
    if isinstance(error, Refusal):
        return error
    return Refusal("internal", f"Stagedoor failed ({error}). Nothing was changed; try again.")
