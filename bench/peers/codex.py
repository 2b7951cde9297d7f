"""Codex's app server. Lean is without its sandbox and its shell snapshot."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from bench.files import Files
from bench.peers.contender import Contender
from bench.peers.install import program
from bench.process import free_port, running, throwaway_environment
from bench.run import expect
from bench.wire import Json, Wire, open_socket

_ASKS = "item/fileChange/requestApproval"
_ENDS = "turn/completed"
_CONFIG = """\
model = "gpt-5.5"
model_provider = "scripted"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false

[features]
apps = false
plugins = false
daemon_updates = false
in_app_updates = false
shell_snapshot = {snapshot}

[model_providers.scripted]
name = "scripted"
base_url = "{url}"
wire_api = "responses"
"""


@asynccontextmanager
async def launch(scratch: Path, project: Path, model_url: str, *, lean: bool) -> AsyncIterator[Contender]:
    settings = scratch / "home" / ".codex"
    settings.mkdir(parents=True)
    (settings / "config.toml").write_text(_CONFIG.format(url=model_url, snapshot=str(not lean).lower()))
    url = f"ws://127.0.0.1:{free_port()}"
    command: list[str | Path] = [program("codex"), "app-server", "--listen", url]
    environment = throwaway_environment(settings.parent)
    messages: defaultdict[str, asyncio.Queue[Json]] = defaultdict(asyncio.Queue)

    def sort(message: Json) -> None:
        if message["method"] in (_ASKS, _ENDS):
            messages[message["params"]["threadId"]].put_nowait(message)

    async def turn(prompt: str) -> None:
        sandbox = "danger-full-access" if lean else "workspace-write"
        started = await wire.call(
            "thread/start", cwd=str(project), approvalPolicy="untrusted", sandbox=sandbox
        )
        thread = started["thread"]["id"]
        await wire.call("turn/start", threadId=thread, input=[{"type": "text", "text": prompt}])
        question = await messages[thread].get()
        expect(question["method"] == _ASKS, f"Codex did not ask: {question}")
        while question["method"] == _ASKS:  # it asks again where its sandbox cannot run
            await wire.send({"id": question["id"], "result": {"decision": "accept"}})
            question = await messages[thread].get()
        expect(question["params"]["turn"]["status"] == "completed", f"Codex failed: {question}")

    async with running(command, environment, project, scratch / "codex.log") as process:
        await process.until(lambda: url in process.log)
        wire = Wire(await open_socket(url))
        wire.on_message = sort
        try:
            await wire.call("initialize", clientInfo={"name": "bench", "version": "1"})
            await wire.send({"method": "initialized"})
            yield Contender(process, Files(project), turn)
        finally:
            await wire.close()
