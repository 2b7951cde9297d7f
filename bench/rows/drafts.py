"""A draft on a real project, against a git worktree of it."""

import asyncio
import itertools
import time
from collections.abc import Awaitable
from contextlib import suppress
from pathlib import Path
from statistics import median

import psutil

from bench.project import NPM_FLAGS, copy_project, output_of
from bench.run import Figure, Run, expect, medians
from bench.server import Server, serve_in
from bench.wire import Json, Wire

_CHANGE = "git ls-files '*.py' | head -{} | while read -r path; do echo '# changed' >>\"$path\"; done"
_SHARED_PROGRAMS = ("stagedoor.runtime.io_child", "stagedoor.runtime.workers")
_MADE_AT_ONCE = 10
_ops = itertools.count()


async def measure(run: Run) -> list[Figure]:
    scratch = run.scratch()
    project = copy_project(run, scratch)
    async with serve_in(scratch) as server:
        wire = await server.connect()
        rounds = [await _round(run, server, wire, project, scratch / f"tree{each}") for each in run.rounds]
        return medians(rounds) + await _idle(run, server, wire)


async def _round(run: Run, server: Server, wire: Wire, project: Path, tree: Path) -> list[Figure]:
    async def shell(folder: Path, script: str) -> None:
        await asyncio.to_thread(output_of, folder, "sh", "-c", script)

    async def start_draft() -> None:
        nonlocal chat
        chat = await _new_draft(wire)
        await _call(wire, chat, "run_shell", command="true")

    run.say("a new worktree, and a new draft")
    install = f"npm ci --prefer-offline {' '.join(NPM_FLAGS)}"
    tree_ms = await _timed(shell(project, f"git worktree add --detach '{tree}' && cd '{tree}' && {install}"))
    chat, state_before = "", _disk_megabytes(server.scratch / "state")
    draft_ms = await _timed(start_draft())
    draft_megabytes = _disk_megabytes(server.scratch / "state") - state_before
    tree_megabytes = _disk_megabytes(tree)

    files = run.size(2000, 20)
    run.say(f"{files:,} changed files in each")
    await shell(tree, "git status")  # as the index of a worktree in use has been refreshed
    await shell(tree, _CHANGE.format(files))
    change_ms = await _timed(
        _call(wire, chat, "run_shell", command=_CHANGE.format(files), timeout_seconds=300)
    )
    git_ms = await _timed(shell(tree, "git status && git diff --stat"))
    get_ms = await _timed(_expect_files(wire, chat, files))
    repeats = range(run.size(11, 1))
    bare_ms = median([await _timed(shell(tree, "true")) for _ in repeats])
    command_ms = median([await _timed(_call(wire, chat, "run_shell", command="true")) for _ in repeats])
    await wire.call("chat.delete", chat=chat)
    return [
        Figure("git worktree add and npm ci", tree_ms, "ms"),
        Figure("A new draft and its first command", draft_ms, "ms"),
        Figure("A draft's start, against a worktree's", draft_ms / tree_ms, "times", target=1 / 40),
        Figure("Disk for the worktree", tree_megabytes, "MB"),
        Figure("Disk for a new draft", draft_megabytes, "MB", target=1),
        Figure("The command that changes 2,000 files in it", change_ms, "ms"),
        Figure("git status and git diff --stat of that change", git_ms, "ms"),
        Figure("The first draft.get of it, all pages", get_ms, "ms"),
        Figure("draft.get of 2,000 files, against git", get_ms / git_ms, "times", target=2),
        Figure("Added to a command in that draft", command_ms - bare_ms, "ms", target=100),
    ]


async def _idle(run: Run, server: Server, wire: Wire) -> list[Figure]:
    count, commands = run.size((1000, 50), (10, 1))

    async def make(number: int) -> None:
        chat = await _new_draft(wire)
        await _call(wire, chat, "write_file", path=f"idle{number}.py", content="number = 1\n")
        if number < commands:
            await _call(wire, chat, "run_shell", command="true")
        await _expect_files(wire, chat, 1)

    run.say(f"making {count:,} drafts")
    memory_before = server.process.memory_bytes()
    for first in range(0, count, _MADE_AT_ONCE):
        await asyncio.gather(*map(make, range(first, first + _MADE_AT_ONCE)))
    memory = server.process.memory_bytes() - memory_before
    family = [
        psutil.Process(server.process.pid),
        *psutil.Process(server.process.pid).children(recursive=True),
    ]
    processes, mounts = 0, set()
    for each in family:
        with suppress(psutil.NoSuchProcess, FileNotFoundError):
            is_shared = each is family[0] or any(
                name in " ".join(each.cmdline()) for name in _SHARED_PROGRAMS
            )
            processes += not is_shared
            table = Path(f"/proc/{each.pid}/mountinfo").read_text().splitlines()
            mounts |= {line for line in table if str(server.scratch) in line}
    return [
        Figure("Processes of 1,000 idle drafts", processes, "", target=0),
        Figure("Mounts of 1,000 idle drafts", len(mounts), "", target=0),
        Figure("Memory per draft, before it leaves memory", memory / count / 1000, "KB"),
    ]


async def _new_draft(wire: Wire) -> str:
    return str((await wire.call("chat.create", mode="sandboxed", draft=True))["chat"])


async def _call(wire: Wire, chat: str, tool: str, **args: object) -> None:
    outcome = await wire.call("tool.call", chat=chat, op=str(next(_ops)), tool=tool, args=args)
    expect(outcome["status"] == "ok" and not outcome.get("exit_code"), f"{tool} failed: {outcome['text']}")


async def _expect_files(wire: Wire, chat: str, count: int) -> None:
    page: Json = await wire.call("draft.get", chat=chat)
    files = page["files"]
    while page.get("next"):
        page = await wire.call("draft.get", chat=chat, cursor=page["next"])
        files += page["files"]
    expect(len(files) == count and all(file["added"] for file in files), "the draft lacks some of its change")


async def _timed(work: Awaitable[object]) -> float:
    started = time.perf_counter()
    await work
    return (time.perf_counter() - started) * 1000


def _disk_megabytes(folder: Path) -> float:
    total = 0
    for each in folder.rglob("*"):
        with suppress(FileNotFoundError):
            total += each.lstat().st_blocks * 512
    return total / 1e6
