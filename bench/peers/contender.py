"""What the turn benchmark needs of a server."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from pathlib import Path

from bench.files import Files
from bench.process import Process


@dataclass(frozen=True)
class Contender:
    process: Process
    files: Files
    turn: Callable[[str], Awaitable[None]]  # makes a chat, sends the prompt, accepts once, awaits the end


# Takes a scratch folder, the project in it, and the model's URL.
Launch = Callable[[Path, Path, str], AbstractAsyncContextManager[Contender]]
