"""Run the benchmarks, print their figures, and write JSON and a chart."""

import argparse
import asyncio
import gc
import selectors
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import psutil
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from bench import page, report
from bench.peers.install import installed
from bench.process import REPOSITORY
from bench.rows import ROWS
from bench.run import Figure, Run

_PAGE = REPOSITORY / "docs" / "performance.md"
_LOOK_SECONDS = 1
_TIMEOUT_SECONDS = 1200
_QUICK_TIMEOUT_SECONDS = 90


def main(argv: Sequence[str] | None = None) -> int:
    args = _parse(argv)
    names = [name for name in ROWS if name in (args.only or ROWS) and name not in args.skip]
    folder = (args.out or REPOSITORY / "build" / "bench" / ("quick" if args.quick else "")).resolve()
    folder.mkdir(parents=True, exist_ok=True)
    console = Console(width=max(shutil.get_terminal_size().columns, 100))
    columns = (TextColumn("{task.description:<60}"), BarColumn(20), MofNCompleteColumn(), TimeElapsedColumn())
    measured, stored = {}, {}
    with (
        # Not in /tmp, which may be memory, where a sync costs nothing. Removed only at the very end,
        # since a file system may be slow to create files for minutes after many were deleted.
        tempfile.TemporaryDirectory(prefix="scratch-", dir=folder) as scratch,
        # Drawn only between steps, so that it takes no time from a measurement.
        Progress(*columns, console=console, auto_refresh=False, transient=True) as progress,
    ):
        task = progress.add_task("", total=len(names))
        for name in names:

            def say(step: str, name: str = name) -> None:
                progress.update(task, description=f"{name}: {step}", refresh=True)
                if not console.is_terminal:
                    console.print(f"{name}: {step}", highlight=False)

            others_percent = psutil.cpu_percent(_LOOK_SECONDS) if not args.quick else 0
            figures = _measure(name, Run(args.quick, Path(scratch), say, args.rounds))
            measured[name] = report.Result.now(others_percent, figures)
            if args.document:
                _PAGE.write_text(page.with_result(_PAGE.read_text(), name, measured[name]))
            stored = report.store(folder / "results.json", name, measured[name])
            progress.advance(task)
    console.print(report.table(measured, judged=not args.quick))
    if args.quick:
        console.print("A quick run is far smaller than its labels say. It only shows that all of it works.")
    elif "turn" in names and not installed():
        console.print("A turn's target is a share of lean OpenCode's CPU: `make bench-peers` measures that.")

    from bench.chart import draw  # late, so that matplotlib does not weigh on the load generator

    draw([figure for name in ROWS if name in stored for figure in stored[name].figures], folder / "chart.png")
    if args.document:
        shutil.copyfile(folder / "chart.png", _PAGE.with_name("images") / "bench.png")
    console.print(f"Wrote results.json and chart.png in {folder}", highlight=False)
    return 0


def _parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    names: dict[str, Any] = {"action": "append", "choices": list(ROWS), "metavar": "NAME", "default": []}
    parser.add_argument("--only", **names, help=f"run this one, of: {', '.join(ROWS)}; may be repeated")
    parser.add_argument("--skip", **names, help="leave this one out; churn alone takes ten minutes")
    parser.add_argument(
        "--rounds", type=int, choices=range(1, 10), default=3, metavar="N", help="of each comparison"
    )
    purpose = parser.add_mutually_exclusive_group()
    purpose.add_argument("--quick", action="store_true", help="tiny sizes, to check that the benchmarks work")
    purpose.add_argument("--document", action="store_true", help="put the figures in docs/performance.md")
    parser.add_argument("--out", type=Path, help="for results and scratch files (default: build/bench)")
    return parser.parse_args(argv)


def _measure(name: str, run: Run) -> list[Figure]:
    # select() sleeps to the microsecond, where epoll rounds up to a millisecond and would send late.
    with asyncio.Runner(loop_factory=lambda: asyncio.SelectorEventLoop(selectors.SelectSelector())) as runner:
        gc.collect()
        gc.disable()  # a pause of the load generator would count as the server's
        try:
            return runner.run(
                asyncio.wait_for(ROWS[name](run), run.size(_TIMEOUT_SECONDS, _QUICK_TIMEOUT_SECONDS))
            )
        finally:
            gc.enable()
