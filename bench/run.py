"""What a benchmark is given, and what it gives back."""

import math
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from msgspec import Struct

T = TypeVar("T")


class Broken(Exception):
    """The benchmark did not do what it claims to measure, so its figures are void."""


def expect(condition: object, problem: str) -> None:
    if not condition:
        raise Broken(problem)


class Figure(Struct, frozen=True):
    """A measured value. With a `reach`, it should be at most that."""

    what: str
    value: float
    unit: str
    reach: float | None = None

    @property
    def met(self) -> bool | None:
        return None if self.reach is None else self.value <= self.reach


@dataclass(frozen=True)
class Run:
    quick: bool
    folder: Path  # for scratch folders
    say: Callable[[str], None]  # names the present step in the progress display

    def size(self, full: T, quick: T) -> T:
        return quick if self.quick else full

    def scratch(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.folder))


def percentile(values: Sequence[float], percent: float) -> float:
    """By nearest rank."""
    return sorted(values)[max(math.ceil(len(values) * percent / 100) - 1, 0)]
