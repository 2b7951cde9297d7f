"""From an accept to its outcome: idle, at half the released commit's top rate, and beside bad neighbours."""

import statistics

from bench.load import accept_latencies, open_chats
from bench.process import companion
from bench.programs.neighbours import large_text
from bench.rows.write import top_rate
from bench.run import Figure, Run, expect, medians, percentile
from bench.server import serve

_IDLE_RATE = 50


async def measure(run: Run) -> list[Figure]:
    rate = (await top_rate(run, released=True)).rate / 2
    return medians([await _round(run, rate) for _ in run.rounds])


async def _round(run: Run, rate: float) -> list[Figure]:
    seconds = run.size(15, 0.4)
    async with serve(run) as server:
        chats = [chat for (chat,) in await open_chats(server, run.size(100, 10))]
        run.say("idle")
        idle = await accept_latencies(chats[:1], _IDLE_RATE, run.size(5, 0.2))
        run.say(f"{rate:.0f} writes a second")
        alone = await accept_latencies(chats, rate, seconds)
        run.say(f"{rate:.0f} writes a second, beside bad neighbours")
        async with companion("neighbours", server.scratch, server.announcement) as neighbours:
            await neighbours.until(lambda: {"flood", "diff", "stall"} <= set(neighbours.log.split()))
            diffs_before = neighbours.log.count("diff")
            beside = await accept_latencies(chats, rate, seconds)
            diffs = neighbours.log.count("diff") - diffs_before
            expect("Traceback" not in neighbours.log, f"a neighbour failed:\n{neighbours.log[-2000:]}")
        large = (server.files.root / "large.py").read_text()
        expect(large in (large_text(0), large_text(1)), "the large file has the wrong content")
    median, p99, p99_beside = statistics.median(idle), percentile(alone, 99), percentile(beside, 99)
    return [
        Figure("Accept to outcome, idle, median", median, "ms"),
        Figure("Offered load: half the released top rate", rate, "a second"),
        Figure("Under that load, median", statistics.median(alone), "ms"),
        Figure("Under that load, p99", p99, "ms"),
        Figure("p99 under load, against the idle median", p99 / median, "times", target=10),
        Figure("Beside bad neighbours, median", statistics.median(beside), "ms"),
        Figure("Beside bad neighbours, p99", p99_beside, "ms"),
        Figure("p99 beside bad neighbours, against none", p99_beside / p99, "times", target=3),
        Figure("4 MiB diffs that landed meanwhile", diffs / seconds, "a second"),
    ]
