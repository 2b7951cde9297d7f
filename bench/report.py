"""Results as JSON and as a table."""

import os
import platform
import re
import subprocess
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import msgspec
import psutil
from msgspec import Struct
from rich.table import Table

from bench.run import Figure


class Result(Struct, frozen=True):
    measured: datetime
    machine: str
    others_percent: float  # of all cores, just before it
    figures: list[Figure]

    @classmethod
    def now(cls, others_percent: float, figures: list[Figure]) -> "Result":
        return cls(datetime.now(UTC), machine(), others_percent, figures)


def machine() -> str:
    processor = platform.machine()
    with suppress(OSError, IndexError):
        if platform.system() == "Darwin":
            processor = subprocess.getoutput("sysctl -n machdep.cpu.brand_string")
        else:
            processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0]
    memory = psutil.virtual_memory().total / 2**30
    system = f"{platform.system()} {platform.release()}, Python {platform.python_version()}"
    return f"{os.cpu_count()} cores ({processor}), {memory:.0f} GiB, {system}"


def store(path: Path, name: str, result: Result) -> dict[str, Result]:
    """Put one benchmark's result in the file, in place of its last one, and return all that are there."""
    results: dict[str, Result] = {}
    with suppress(FileNotFoundError, msgspec.DecodeError):
        results = msgspec.json.decode(path.read_bytes(), type=dict[str, Result])
    results[name] = result
    path.write_bytes(msgspec.json.format(msgspec.json.encode(results)) + b"\n")
    return results


def amount(value: float, unit: str) -> str:
    number = f"{value:,.0f}" if abs(value) >= 100 else f"{round(value, 3):.3g}"
    return f"{number} {unit}".strip()


def verdict(figure: Figure, met: str, missed: str) -> str:
    """In one of two formats."""
    return {None: "", True: met.format("met"), False: missed.format("missed")}[figure.met]


def table(results: dict[str, Result], *, judged: bool) -> Table:
    shown = Table("Benchmark", "What", "Figure", "Target", "", caption=machine())
    for name, result in results.items():
        for number, figure in enumerate(result.figures):
            word = verdict(figure, "[green]{}", "[red]{}") if judged else ""
            shown.add_row(
                "" if number else name, figure.what, amount(figure.value, figure.unit), figure.bound, word
            )
        shown.add_section()
    return shown
