"""Running a parser in a process of its own.

Tree-sitter's grammars are C code: odd text can crash them, or keep them busy while they hold the GIL.
"""

import importlib
import marshal
import math
import os
import resource
import select
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any, TypeVar

R = TypeVar("R")

_MEMORY_BYTES = 1024**3
_PROGRAM = f"import sys; sys.path += sys.argv[1:]; import {__name__} as apart; apart._serve()"


def run_apart(function: Callable[..., R], *arguments: Any, cpu_seconds: float) -> R | None:
    """Call a module's function, with values that `marshal` can carry. Blocks.

    None if its process could not start, crashed, or ran out of time or memory.
    """
    argv = [sys.executable, "-I", "-c", _PROGRAM, *filter(None, sys.path)]
    request = marshal.dumps((math.ceil(cpu_seconds), function.__module__, function.__name__, arguments))
    try:
        # In a group of its own, so that the server's Ctrl-C does not pass for a crash.
        done = subprocess.run(argv, input=request, capture_output=True, process_group=0)
    except OSError:
        return None
    result: R | None = None if done.returncode else marshal.loads(done.stdout)
    return result


def end_with_server(pipe: IO[Any]) -> None:
    """In a helper process: exit as soon as the server's end of `pipe` closes, however the server ended."""

    def watch() -> None:
        hang_up = select.poll()
        hang_up.register(pipe, select.POLLHUP)
        hang_up.poll()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _serve() -> None:
    end_with_server(sys.stdout)
    cpu_seconds, module, name, arguments = marshal.loads(sys.stdin.buffer.read())
    limits = {resource.RLIMIT_CPU: cpu_seconds, resource.RLIMIT_AS: _MEMORY_BYTES, resource.RLIMIT_CORE: 0}
    for kind, limit in limits.items():
        with suppress(ValueError, OSError):  # it is lower already, or the system has none
            resource.setrlimit(kind, (limit, limit))
    marshal.dump(getattr(importlib.import_module(module), name)(*arguments), sys.stdout.buffer)
