"""A real day: agents talk, edit and run commands in drafts, UIs watch, and a person accepts each turn."""

import asyncio
import time
from collections import Counter
from functools import partial
from statistics import median

from bench.process import companion, free_port
from bench.programs.working_model import PIECE, PIECES_A_SECOND, STEPS
from bench.project import copy_project
from bench.run import Figure, Run, expect, percentile
from bench.server import Server, serve_in
from bench.wire import Json


async def measure(run: Run) -> list[Figure]:
    count, watchers, seconds_a_step, seconds = run.size((50, 10, 3, 45), (2, 2, 0.04, 0.2))
    turn_seconds = STEPS * seconds_a_step
    scratch, port = run.scratch(), free_port()
    copy_project(run, scratch)
    config = f'[agents.bench]\nkind = "openai"\nmodel = "scripted"\nbase_url = "http://127.0.0.1:{port}/v1"\n'
    async with (
        companion("working_model", scratch, str(port), str(seconds_a_step)),
        serve_in(scratch, config) as server,
    ):
        run.say(f"{count} agents at work")
        person = await server.connect()
        options = {"agent": "bench", "mode": "sandboxed", "draft": True}
        chats = [(await person.call("chat.create", **options))["chat"] for _ in range(count)]
        seen = [await _watch(server, chats) for _ in range(watchers)]
        accepts: list[float] = []
        end = time.perf_counter() + turn_seconds + seconds

        async def work(number: int, chat: str) -> None:
            await asyncio.sleep(turn_seconds * number / count)
            while time.perf_counter() < end:
                name = server.files.new_name()
                op = (await person.call("input.send", chat=chat, text=f"Please work on {name}"))["op"]
                outcome = await person.call("op.wait", chat=chat, op=op)
                expect(outcome["status"] == "ok", f"a turn failed: {outcome['text']}")
                version = (await person.call("draft.get", chat=chat))["version"]
                server.files.accepted.add(name)
                started = time.perf_counter()
                answer = await person.call("draft.accept", chat=chat, version=version)
                expect(answer["result"] == "applied", f"an accept failed: {answer}")
                if started < end or run.quick:
                    accepts.append((time.perf_counter() - started) * 1000)

        def levels() -> tuple[float, ...]:
            process = server.process
            return time.perf_counter(), process.cpu_seconds(), server.state_bytes(), seen[0]["pieces"]

        async with asyncio.TaskGroup() as tasks:
            for number, chat in enumerate(chats):
                tasks.create_task(work(number, chat))
            await asyncio.sleep(turn_seconds)  # until all have begun
            before = levels()
            await asyncio.sleep(seconds)
            elapsed, cpu, state, pieces = (now - then for now, then in zip(levels(), before, strict=True))
            memory = server.process.memory_bytes()
        turns = len(server.files.accepted)
        outcomes = turns * (STEPS + 1)  # a turn's own, its tool calls' and its accept's
        whole = Counter(pieces=turns * STEPS * round(PIECES_A_SECOND * seconds_a_step), ok=outcomes)
        await server.process.until(lambda: all(each["ok"] + each["failed"] >= outcomes for each in seen))
        expect(all(each == whole for each in seen), f"the watchers saw {seen}, and not {whole}")
    return [
        Figure("Pieces that reach each watcher", pieces / elapsed, "a second"),
        Figure("Server CPU, with its commands", cpu / elapsed * 100, "% of a core"),
        Figure("Server memory", memory / 1e6, "MB"),
        Figure("State growth", state / elapsed * 3600 / 1e6, "MB an hour"),
        Figure("Accepts", len(accepts), ""),
        Figure("A person's accept, median", median(accepts), "ms"),
        Figure("A person's accept, p99", percentile(accepts, 99), "ms"),
    ]


async def _watch(server: Server, chats: list[str]) -> Counter[str]:
    """A UI on all the chats and their list. It counts the pieces and the outcomes that it is sent."""
    seen: Counter[str] = Counter()
    wire = await server.connect()
    wire.on_message = partial(_count, seen)
    await wire.call("chats.watch")
    for chat in chats:
        await wire.call("chat.watch", chat=chat)
    return seen


def _count(seen: Counter[str], message: Json) -> None:
    for event in message["params"].get("events", ()):
        if event["type"] == "output" and event["stream"] == "text":
            seen["pieces"] += event["text"].count(PIECE)
        elif event["type"] == "op_ended":
            outcome = event["outcome"]
            seen["ok" if outcome["status"] == "ok" and not outcome.get("exit_code") else "failed"] += 1
