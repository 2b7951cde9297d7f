"""What a benchmark is given, and what it gives back."""

import math
import statistics
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from msgspec import Struct, structs

T = TypeVar("T")


class Broken(Exception):
    """The benchmark did not do what it claims to measure, so its figures are void."""


def expect(condition: object, problem: str) -> None:
    if not condition:
        raise Broken(problem)


class Figure(Struct, frozen=True):
    """A measured value. With a `target`, it should be at most that, or else `at_least`."""

    what: str
    value: float
    unit: str
    target: float | None = None
    at_least: bool = False

    @property
    def met(self) -> bool | None:
        if self.target is None:
            return None
        return self.value >= self.target if self.at_least else self.value <= self.target

    @property
    def bound(self) -> str:
        return "" if self.target is None else f"{'≥' if self.at_least else '≤'} {self.target:g}"


@dataclass(frozen=True)
class Run:
    quick: bool
    folder: Path  # for scratch folders
    say: Callable[[str], None]  # names the present step in the progress display
    round_count: int = 3

    def size(self, full: T, quick: T) -> T:
        return quick if self.quick else full

    @property
    def rounds(self) -> range:
        """A comparison takes its sides in turn so many times, and gives the `medians`."""
        return range(self.size(self.round_count, 1))

    def scratch(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.folder))


def medians(rounds: Sequence[Sequence[Figure]]) -> list[Figure]:
    """Figure by figure, so a ratio is the median of the rounds' ratios."""
    return [
        structs.replace(same[0], value=statistics.median(each.value for each in same))
        for same in zip(*rounds, strict=True)
    ]


def percentile(values: Sequence[float], percent: float) -> float:
    """By nearest rank."""
    return sorted(values)[max(math.ceil(len(values) * percent / 100) - 1, 0)]
