import itertools
import os
from types import SimpleNamespace

import msgspec
import pytest

from stagedoor.actors.agent.catalog import Catalog
from stagedoor.actors.agent.history import ResultEntry, SummaryEntry, UserEntry, result_of
from stagedoor.actors.agent.interface import Surroundings
from stagedoor.actors.agent.settings import AgentSettings
from stagedoor.protocol.limits import Limits
from stagedoor.protocol.shapes import Outcome
from tests.support.model import KINDS, table


class Talk:
    """The built-in agent on its own: this stands in for the chat, and answers each call with `result`."""

    op = "turn"

    def __init__(self, catalog):
        self.entries, self.events, self.streamed, self.calls = [], [], [], []
        self.data = {}
        self.agents_md = None
        self.result = lambda call: ResultEntry(call_id=call.id, text="ok")
        self.chat_mode = "auto"
        self._waiting = []
        self._ops = itertools.count()
        surroundings = Surroundings(
            chat="chat",
            root="/project",
            draft=False,
            may_delegate=False,
            host=lambda: self,
            attach=None,  # for MCP tools
            attach_file=self._attach_file,
            nursery=None,  # the built-in agent starts no task
            instructions=self._instructions,
            attachment_data=self._attachment_data,
        )
        self._agent = catalog.make("model", surroundings)

    async def say(self, text, *attachments):
        self._waiting.append(UserEntry(text=text, attachments=list(attachments)))
        return await self._agent.run(self)

    def notices(self, kind):
        return [event.text for event in self.events if getattr(event, "kind", None) == kind]

    def shown(self, stream="text"):
        return "".join(text for name, text in self.streamed if name == stream)

    def new_op(self):
        return f"op{next(self._ops)}"

    async def history(self):
        return list(self.entries)

    async def take_input(self):
        taken, self._waiting = self._waiting, []
        self.entries += taken
        return taken

    def record(self, entry):
        stored = msgspec.json.decode(msgspec.json.encode(entry), type=type(entry))
        self.entries = [stored] if isinstance(entry, SummaryEntry) else [*self.entries, stored]

    async def call(self, calls):
        self.calls += calls
        results = [self.result(call) for call in calls]
        self.entries += results
        return results

    def stream(self, stream, text):
        self.streamed.append((stream, text))

    def report(self, event):
        self.events.append(event)

    async def mode(self):
        return self.chat_mode

    def start(self, turn, op, tool, args):
        (call,) = (call for entry in self.entries for call in getattr(entry, "calls", ()) if call.op == op)
        return SimpleNamespace(
            id=op, end=lambda **rest: self.entries.append(result_of(call, Outcome(op=op, **rest)))
        )

    async def _attach_file(self, path):
        return None

    async def _instructions(self):
        return self.agents_md

    async def _attachment_data(self, attachment):
        return self.data.get(attachment.sha256)


@pytest.fixture(params=KINDS)
def kind(request):
    return request.param


@pytest.fixture
async def talk_to(model, monkeypatch):
    """`talk_to(kind, environ=..., limits=..., **settings)`, by default with the scripted model."""
    catalogs = []
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)

    def start(kind, environ=None, limits=None, **settings):
        keys = {**table(kind), "model": "scripted", "base_url": model.url, **settings}
        configured = {"model": msgspec.convert(keys, AgentSettings)}
        catalogs.append(Catalog(configured, environ or {}, Limits(**limits or {})))
        return Talk(catalogs[-1])

    yield start
    for catalog in catalogs:
        await catalog.aclose()
