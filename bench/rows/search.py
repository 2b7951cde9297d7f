"""Searching and filtering the chat list of a server that has had 100,000 chats."""

import itertools
import random
import string
import time
from contextlib import closing
from pathlib import Path
from statistics import median
from typing import Any

from msgspec import json

from bench.run import Figure, Run, expect
from bench.server import serve_in
from stagedoor.actors.agent.history import AssistantEntry, UserEntry
from stagedoor.actors.journal.database import open_database
from stagedoor.actors.journal.rows import ChatRow, Entry, Step
from stagedoor.actors.journal.store import Store

_VOCABULARY = 50_000
_PAGE = 100
_CHATS_PER_COMMIT = 1000


async def measure(run: Run) -> list[Figure]:
    count, scratch = run.size(100_000, 200), run.scratch()
    run.say(f"storing {count:,} chats")
    words = _store_chats(scratch, count)
    common = " ".join(words[:3])
    # Each finds something. The dear ones match nearly every chat, and then keep few.
    searches: list[dict[str, Any]] = [
        {"query": "needle"},
        {"query": f"{common} needle"},
        {"query": common},
        {"query": words[0][:1]},
        {"query": f"{words[50]} {words[1][:4]}"},
        {"query": common, "needs_first": True},
        {"query": common, "status": "failed"},
        {"query": common, "workspace": "project"},
    ]
    filters: list[dict[str, Any]] = [{"needs_first": True}, {"status": "failed"}, {"workspace": "project"}]
    async with serve_in(scratch) as server:
        run.say("searching them")
        wire = await server.connect()

        async def milliseconds(params: dict[str, Any]) -> float:
            started = time.perf_counter()
            page = await wire.call("chat.list", limit=_PAGE, **params)
            expect(page["chats"], f"nothing was found for {params}")
            return (time.perf_counter() - started) * 1000

        async def slowest(calls: list[dict[str, Any]]) -> float:
            return max([median([await milliseconds(params) for _ in range(5)]) for params in calls])

        return [
            Figure("The slowest of 8 searches in 100,000 chats", await slowest(searches), "ms", 100),
            Figure("The slowest of 3 filters on them", await slowest(filters), "ms", 100),
        ]


def _store_chats(scratch: Path, count: int) -> list[str]:
    """Each has a title and 120 words of talk, by Zipf's law. Returns the words, commonest first.

    The oldest 50 are in the served folder, and one of them has the word `needle`. Of the oldest tenth, one in
    ten has failed.
    """
    rng = random.Random(1)
    words = ["".join(rng.choices(string.ascii_lowercase, k=rng.randint(4, 9))) for _ in range(_VOCABULARY)]
    weights = list(itertools.accumulate(1 / rank for rank in range(1, _VOCABULARY + 1)))

    def text(length: int) -> str:
        return " ".join(rng.choices(words, cum_weights=weights, k=length))

    def entry(number: int) -> Entry:
        root = scratch.resolve() / ("project" if number < 50 else "other")
        row = ChatRow(
            id=f"{rng.getrandbits(64):016x}",
            workspace=root.name,
            root=str(root),
            mode="supervised",
            title=text(5) if number else f"needle {' '.join(words[:3])}",
            created=number,
            updated=number,
            status="failed" if number < count / 10 and number % 10 == 0 else "idle",
        )
        step = Step()
        for place, said in enumerate((UserEntry(text=text(20)), AssistantEntry(text=text(100)))):
            step.records["history", f"{place:012d}"] = json.encode(said)
        return Entry(row, step, [], True)

    (scratch / "state").mkdir()
    with closing(open_database(scratch / "state" / "journal.sqlite")) as db:
        for first in range(0, count, _CHATS_PER_COMMIT):
            Store(db).transact(list(map(entry, range(first, min(first + _CHATS_PER_COMMIT, count)))), [])
    return words
