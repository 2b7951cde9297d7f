import json
import shutil
import sys
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import psutil

from tests.support.conversation import send

SCRIPT = Path(__file__).with_name("scripted_agent.py")


class Stage:
    """A server whose agents `actor` and so on are the scripted one."""

    def __init__(self, serve, folder):
        self.notes = folder / "notes"
        self.notes.mkdir()
        # In the temp folder, which a view hides unless the agent needs it.
        self.script = shutil.copy(SCRIPT, folder)
        self._serve = serve

    def table(self, name="actor", quirks="", extra=""):
        command = json.dumps([sys.executable, "-IS", str(self.script), str(self.notes)])
        lines = [f"[agents.{name}]", 'kind = "acp"', f"command = {command}", f'writable = ["{self.notes}"]']
        return "\n".join([*lines, f'env = {{ QUIRKS = "{quirks}" }}', extra, ""])

    @asynccontextmanager
    async def chat(self, config="", *, quirks="", extra="", mode="supervised", env=None, **params):
        self.server = self._serve(f"{config}\n{self.table(quirks=quirks, extra=extra)}", env=env)
        async with self.server.connect() as wire:
            yield await wire.chat(agent="actor", mode=mode, **params)
        assert "Traceback" not in self.server.log

    async def start(self, chat, *steps, **params):
        return await send(chat, json.dumps(steps), **params)

    async def play(self, chat, *steps, **params):
        return await chat.outcome(await self.start(chat, *steps, **params))

    def heard(self, method=None):
        """The params of each call of `method` that the agent got, or else every message."""
        file = self.notes / "heard"
        messages = [json.loads(line) for line in file.read_text().splitlines()] if file.exists() else []
        return [each["params"] for each in messages if each.get("method") == method] if method else messages

    def told(self, method="session/prompt"):
        return ["\n".join(block.get("text", "") for block in each["prompt"]) for each in self.heard(method)]

    def processes(self, word=None):
        """The server's descendants that have this word in their command line; by default, the agent's."""
        found = []
        for process in psutil.Process(self.server.process.pid).children(recursive=True):
            with suppress(psutil.Error):
                found += [process] * ((word or str(self.script)) in process.cmdline())
        return found
