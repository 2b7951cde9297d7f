"""What a view adds to a command, and how `git status` fares in an overlay, on a real project."""

import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from statistics import median

from bench.project import copy_project
from bench.run import Figure, Run, expect
from bench.server import serve_in

_KINDS = ("overlay", "copy") if sys.platform == "linux" else ("copy",)
_STATUS = "TIMEFORMAT=%3R; { time git status --porcelain; } 2>&1"  # the shell times git alone

Shell = Callable[[str], Awaitable[tuple[float, str]]]  # gives milliseconds and output


async def measure(run: Run) -> list[Figure]:
    project = copy_project(run, run.scratch())
    rounds = range(run.size(21, 1))
    async with AsyncExitStack() as stack:
        bare = await stack.enter_async_context(_shell(run, project, "none"))
        views = {kind: await stack.enter_async_context(_shell(run, project, kind)) for kind in _KINDS}

        async def added(shell: Shell) -> float:
            return (await shell("true"))[0] - (await bare("true"))[0]

        async def status_ms(shell: Shell) -> float:
            return max(float((await shell(_STATUS))[1]) * 1000, 1)

        await status_ms(bare)
        figures = []
        for kind, shell in views.items():
            run.say(f"commands in a view of the kind {kind}")
            figures.append(Figure(f"{kind}: added to the first command", await added(shell), "ms"))
            await status_ms(shell)
            later = median([await added(shell) for _ in rounds])
            figures.append(
                Figure(f"{kind}: added to a later one", later, "ms", 150 if kind == "copy" else None)
            )
        if overlay := views.get("overlay"):
            pairs = [(await status_ms(overlay), await status_ms(bare)) for _ in rounds]
            figures.append(Figure("git status outside", median(outside for _, outside in pairs), "ms"))
            ratio = median(inside / outside for inside, outside in pairs)
            figures.append(Figure("git status in an overlay ÷ outside", ratio, "×", 2))
    return figures


@asynccontextmanager
async def _shell(run: Run, project: Path, kind: str) -> AsyncIterator[Shell]:
    """A chat on a server of its own, so that the kinds can take turns."""
    scratch = run.scratch()
    (scratch / "project").symlink_to(project)
    async with serve_in(scratch, f'[view]\nkind = "{kind}"\n') as server:
        wire = await server.connect()
        params = {"mode": "auto"} if kind == "none" else {"mode": "sandboxed", "draft": True}
        chat = (await wire.call("chat.create", **params))["chat"]

        async def shell(command: str) -> tuple[float, str]:
            began, args = time.perf_counter(), {"command": command, "timeout_seconds": 120}
            outcome = await wire.call("tool.call", chat=chat, op=str(began), tool="run_shell", args=args)
            expect(outcome.get("exit_code") == 0, f"`{command}` failed: {outcome['text']}")
            return (time.perf_counter() - began) * 1000, outcome["stdout"]

        yield shell
        await wire.call("chat.delete", chat=chat)
