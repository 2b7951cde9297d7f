"""The `stagedoor` command. A subcommand's code is imported only when it runs, so `--help` is quick."""

import importlib
import io
import os
import signal
import sys
from collections.abc import Sequence

from stagedoor.protocol.text import visible
from stagedoor.ui.cli.arguments import build_parser
from stagedoor.ui.cli.failure import Failure


def main(argv: Sequence[str] | None = None) -> int:
    args = build_parser().parse_args(argv)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    module, _, name = args.entry.partition(":")
    try:
        entry = getattr(importlib.import_module(f"stagedoor.ui.cli.{module}"), name)
        code: int = entry(args)
        sys.stdout.flush()
    except Failure as failure:
        print(f"stagedoor: {visible(str(failure))}".replace("\n", " "), file=sys.stderr)
        return 1
    except BrokenPipeError:
        # The reader has had enough. Python flushes once more at exit, and that must not fail too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return code
