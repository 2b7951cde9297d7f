"""The benchmarks by name, in the order in which they run."""

from collections.abc import Awaitable, Callable

from bench.rows import (
    churn,
    day,
    drafts,
    fanout,
    latency,
    output,
    overload,
    scale,
    search,
    start,
    turn,
    views,
    write,
)
from bench.run import Figure, Run

ROWS: dict[str, Callable[[Run], Awaitable[list[Figure]]]] = {
    "write": write.measure,
    "latency": latency.measure,
    "turn": turn.measure,
    "waiting": scale.measure_waiting,
    "recovery": scale.measure_recovery,
    "history": scale.measure_history,
    "search": search.measure,
    "fanout": fanout.measure,
    "start": start.measure,
    "overload": overload.measure,
    "output": output.measure,
    "churn": churn.measure,
    "views": views.measure,
    "drafts": drafts.measure,
    "day": day.measure,
}
