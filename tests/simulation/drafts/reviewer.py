"""The person, who looks at a draft and decides, one verdict at a time, while all else goes on."""

from dataclasses import dataclass, field

import trio

from tests.simulation.disk import PATHS, with_line
from tests.simulation.record import lines

_POLL_SECONDS = 0.01


@dataclass
class Verdict:
    """An accept, a discard or an undo. Lines are pairs of a path and a text."""

    method: str
    chat: str
    adds: set  # what the person saw that it would add to the real folder, and remove
    removes: set
    moved: set = field(default_factory=set)  # the old paths of its renames
    looked_tick: int = 0
    tick: int = 0
    result: str | None = None  # or the error's code; None if no answer came
    id: str | None = None
    added: set = field(default_factory=set)  # what the server did to the real folder meanwhile
    removed: set = field(default_factory=set)
    real: set = field(default_factory=set)  # afterwards
    listed: bool = False  # it is a new entry of `change.list`
    stuck: bool = False  # an edit or the disk kept it from being rolled back, and its outcome says so


class Reviewer:
    def __init__(self, world):
        self.is_busy = False
        self.edits = 0
        self._world = world
        self._record = world.record
        self._client = world.callers[0]

    def start(self, work, *args):
        async def run():
            await work(*args)
            self.is_busy = False

        if not self.is_busy:
            self.is_busy = True
            self._world.nursery.start_soon(run)

    async def idle(self):
        while self.is_busy:
            await trio.sleep(1)

    async def decide(self, method, chat, how, just_before):
        looked_tick = self._record.tick()
        version, details = await self._look(chat)
        if not details:
            return
        await trio.sleep((0, 0, 0.1, 0.5)[how % 4])
        verdict, params = Verdict(method, chat, set(), set(), looked_tick=looked_tick), {"version": version}
        way = ("all", "all", "file", "hunk", "text")[how // 4 % (5 if method == "draft.accept" else 4)]
        if way != "all":
            path = list(details)[how // 20 % len(details)]
            details, params["files"] = {path: details[path]}, [choice := {"path": path}]
            detail = details[path]
            if way == "hunk" and detail["hunks"] and detail["file"]["kind"] == "edit":
                details[path] = hunk = detail["hunks"][how // 60 % len(detail["hunks"])]
                choice["hunks"] = [hunk["index"]]
            elif way == "text" and detail["file"]["kind"] == "edit":
                choice["text"] = with_line(detail["new_text"], how, f"reviewer {self._world.new_id()}")
                details[path] = detail | {"new_text": choice["text"]}
        for path, detail in details.items():
            old_path = detail.get("file", {}).get("from", path)
            old, new = _placed(old_path, detail["old_text"]), _placed(path, detail["new_text"])
            verdict.moved |= {old_path} - {path}
            verdict.adds |= new - old
            verdict.removes |= old - new
        await self._carry_out(verdict, params, just_before)

    async def undo(self, how, just_before):
        landed = [each for each in self._record.verdicts if each.id and each.chat in self._record.chats]
        if landed:
            accept = landed[-1 - how % 2 % len(landed)]
            verdict = Verdict("change.undo", accept.chat, accept.removed, accept.added)
            await self._carry_out(verdict, {"id": accept.id}, just_before)

    async def picture(self, chat):
        """The lines that a chat sees."""
        version = None
        while version is None:
            await self._insist("draft.get", chat)
            version, details = await self._look(chat)
        gone = {detail["file"].get("from") for detail in details.values()}
        texts = {path: self._world.project.text(path) for path in PATHS if path not in gone}
        texts |= {path: detail["new_text"] for path, detail in details.items()}
        return {line for path, text in texts.items() for line in _placed(path, text)}

    async def _carry_out(self, verdict, params, just_before):
        record, project = self._record, self._world.project
        before = await self._changes(verdict.chat)
        record.unasked.append(project.servers_changes())
        verdict.tick, edits, faults = record.tick(), self.edits, len(record.faults)
        just_before()
        call = await self._ask(verdict.method, verdict.chat, **params)
        if call and call.answers:
            answer = (call.result or {}).get("results", [call.result or {}])[0]
            verdict.result = call.error or answer.get("result", "done")
        while any(op.tool in ("accept", "undo") for op in record.open_ops()):
            await trio.sleep(0.1)
        new = await self._changes(verdict.chat) - before
        await self._insist("draft.get", verdict.chat)
        verdict.listed, verdict.id = bool(new), next(iter(new), None)
        verdict.added, verdict.removed = project.servers_changes()
        verdict.real = project.lines()
        ended = [op for op in record.ops.values() if op.outcome and op.ended_tick > verdict.tick]
        hindered = self.edits > edits or any(kind == "disk error" for _, kind in record.faults[faults:])
        verdict.stuck = hindered and any("taken back, but for" in op.outcome["text"] for op in ended)
        record.verdicts.append(verdict)

    async def _look(self, chat):
        """A version and its files, or neither if the draft changed while the person read."""
        page = await self._ask("draft.get", chat)
        if not (page and page.result):
            return None, None
        details = {}
        for file in page.result["files"]:
            call = await self._ask("draft.file", chat, path=file["path"])
            if not (call and call.result and call.result["version"] == page.result["version"]):
                return None, None
            details[file["path"]] = call.result
        return page.result["version"], details

    async def _changes(self, chat):
        listing = await self._insist("change.list", chat)
        return {change["id"] for change in listing["changes"]} if listing else set()

    async def _insist(self, method, chat):
        while chat in self._record.chats:
            self._world.connect_all()
            if (call := await self._ask(method, chat)) and call.result:
                return call.result
            await trio.sleep(0.5)
        return None

    async def _ask(self, method, chat, **params):
        call = self._client.call(method, chat=chat, **params)
        while call and not call.answers and not call.socket.closed:
            await trio.sleep(_POLL_SECONDS)
        return call


def _placed(path, text):
    return {(path, line) for line in lines(text)}
