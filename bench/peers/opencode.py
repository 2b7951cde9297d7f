"""OpenCode's server. Lean is without its git snapshots."""

import asyncio
import json
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import httpx2

from bench.files import Files
from bench.peers.contender import Contender
from bench.peers.install import program
from bench.process import free_port, running, throwaway_environment
from bench.run import expect
from bench.wire import Json

_ASKS = "permission.asked"
_ENDS = "session.idle"
_TURNED_OFF = ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS")


def _environment(home: Path, model_url: str, lean: bool) -> dict[str, str]:
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": model_url, "apiKey": "none"},
        "models": {"scripted": {"limit": {"context": 128_000, "output": 8000}}},
    }
    config = {
        "model": "bench/scripted",
        "provider": {"bench": provider},
        "enabled_providers": ["bench"],
        "permission": {"edit": "ask"},
        "snapshot": not lean,
        "autoupdate": False,
        "share": "disabled",
    }
    return {
        **throwaway_environment(home),
        **{f"OPENCODE_DISABLE_{name}": "1" for name in _TURNED_OFF},
        "OPENCODE_CONFIG_CONTENT": json.dumps(config),
        "npm_config_offline": "true",
    }


@asynccontextmanager
async def launch(scratch: Path, project: Path, model_url: str, *, lean: bool) -> AsyncIterator[Contender]:
    port = str(free_port())
    url = f"http://127.0.0.1:{port}"
    command: list[str | Path] = [
        program("opencode"),
        "serve",
        "--pure",
        "--hostname",
        "127.0.0.1",
        "--port",
        port,
    ]
    environment = _environment(scratch / "home", model_url, lean)
    events: defaultdict[str, asyncio.Queue[Json]] = defaultdict(asyncio.Queue)

    async def sort(stream: httpx2.Response) -> None:
        async for line in stream.aiter_lines():
            if line.startswith("data:") and (event := json.loads(line[5:]))["type"] in (_ASKS, _ENDS):
                events[event["properties"]["sessionID"]].put_nowait(event)

    async def post(path: str, **body: object) -> httpx2.Response:
        return (await http.post(path, json=body)).raise_for_status()

    async def turn(prompt: str) -> None:
        # With a title, it does not ask the model for one.
        session = (await post("/session", title="bench")).json()["id"]
        await post(f"/session/{session}/prompt_async", parts=[{"type": "text", "text": prompt}])
        question = await events[session].get()
        expect(question["type"] == _ASKS, "OpenCode did not ask")
        await post(f"/permission/{question['properties']['id']}/reply", reply="once")
        expect((await events[session].get())["type"] == _ENDS, "OpenCode asked twice")

    async with running(command, environment, project, scratch / "opencode.log") as process:
        await process.until(lambda: url in process.log)
        limits = httpx2.Limits(max_connections=None, max_keepalive_connections=None, keepalive_expiry=2)
        async with (
            httpx2.AsyncClient(base_url=url, trust_env=False, timeout=None, limits=limits) as http,
            http.stream("GET", "/event") as stream,
            asyncio.TaskGroup() as tasks,
        ):
            sorting = tasks.create_task(sort(stream))
            yield Contender(process, Files(project), turn)
            sorting.cancel()
