"""The `stagedoor` command. A subcommand's code is imported only when it runs, so `--help` is quick."""

import errno
import gc
import importlib
import io
import os
import signal
import sys
from collections.abc import Sequence

from stagedoor.protocol.text import visible
from stagedoor.ui.cli.arguments import parse
from stagedoor.ui.cli.failure import Failure

_OUTPUT_ERRORS = (errno.EPIPE, errno.ENOSPC, errno.EDQUOT, errno.EIO)


def main(argv: Sequence[str] | None = None) -> int:
    args = parse(sys.argv[1:] if argv is None else argv)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    module, _, name = args.entry.partition(":")
    gc.disable()  # imports make many objects that stay, so no collection need look at them
    try:
        entry = getattr(importlib.import_module(f"stagedoor.ui.cli.{module}"), name)
        gc.freeze()
        gc.enable()
        code: int = entry(args)
        sys.stdout.flush()
    except Failure as failure:
        print(f"stagedoor: {visible(str(failure))}".replace("\n", " "), file=sys.stderr)
        return 1
    except OSError as error:
        if error.errno not in _OUTPUT_ERRORS:
            raise
        # Python flushes once more at exit, and that must not fail too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if error.errno == errno.EPIPE:  # the reader has had enough
            return 128 + signal.SIGPIPE
        print(f"stagedoor: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return code
