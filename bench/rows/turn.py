"""A full turn with 50 chats at once, in Stagedoor and in the peers that are installed.

One turn: a new chat and a prompt; the model asks to write 2 KB; the client accepts; the model ends.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

from bench.files import Files
from bench.load import Chat, Throughput, saturate
from bench.peers import codex, opencode
from bench.peers.contender import Contender, Launch
from bench.peers.install import installed
from bench.process import companion, free_port
from bench.programs.model import prompt_for
from bench.run import Figure, Run, expect
from bench.server import serve_in
from bench.wire import Wire

_BEST_PEER = "OpenCode, lean"
_PEERS: dict[str, Launch] = {
    _BEST_PEER: partial(opencode.launch, lean=True),
    "OpenCode": partial(opencode.launch, lean=False),
    "Codex, lean": partial(codex.launch, lean=True),
    "Codex": partial(codex.launch, lean=False),
}


async def measure(run: Run) -> list[Figure]:
    ours = await _turns(run, "Stagedoor", _launch_stagedoor)
    results = {"Stagedoor": ours}
    if installed() and not run.quick:
        results |= {name: await _turns(run, name, launch) for name, launch in _PEERS.items()}
    figures = [Figure(f"CPU per turn: {name}", each.cpu_us / 1000, "ms") for name, each in results.items()]
    figures += [Figure(f"Turns: {name}", each.rate, "a second") for name, each in results.items()]
    if best := results.get(_BEST_PEER):
        figures.append(
            Figure("A turn, against lean OpenCode", ours.cpu_us / best.cpu_us, "times", target=0.11)
        )
    return figures


async def _turns(run: Run, name: str, launch: Launch) -> Throughput:
    run.say(f"turns in {name}")
    port = free_port()
    scratch = run.scratch()
    project = scratch / "project"
    project.mkdir()
    # A repository of its own, or the peers would take the one above it for the project.
    await (await asyncio.create_subprocess_exec("git", "init", "-q", project)).wait()
    async with (
        companion("model", scratch, str(port), project),
        launch(scratch, project, f"http://127.0.0.1:{port}/v1") as contender,
    ):

        async def turn() -> None:
            file = contender.files.new_name()
            contender.files.accepted.add(file)
            await contender.turn(prompt_for(file))

        await turn()  # alone, since the first one loads code and makes databases
        throughput = await saturate(contender.process, [turn] * run.size(50, 5), run.size(15, 0.3))
        contender.files.check()
    return throughput


@asynccontextmanager
async def _launch_stagedoor(scratch: Path, project: Path, model_url: str) -> AsyncIterator[Contender]:
    config = f'[agents.bench]\nkind = "openai"\nmodel = "scripted"\nbase_url = "{model_url}"\n'
    async with serve_in(scratch, config) as server:
        yield Contender(server.process, server.files, partial(_turn, await server.connect(), server.files))


async def _turn(wire: Wire, files: Files, prompt: str) -> None:
    chat = (await Chat.create(wire, files, agent="bench")).id
    approval = wire.approval_of(chat, None)
    op = (await wire.call("input.send", chat=chat, text=prompt))["op"]
    await wire.call("pending.resolve", chat=chat, id=await approval, action="accept")
    outcome = await wire.call("op.wait", chat=chat, op=op)
    expect(outcome["status"] == "ok", f"a turn failed: {outcome['text']}")
