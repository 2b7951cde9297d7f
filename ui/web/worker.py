"""The process behind a `Renderer`: a JSON list of sources in, a list of results out."""

import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress

import msgspec

from stagedoor.ui.web.highlight import highlight
from stagedoor.ui.web.markdown import markdown_tree
from stagedoor.ui.web.renderer import IDLE_SECONDS, RENDER_SECONDS, REQUEST_HEAD, RESPONSE_HEAD


class Source(msgspec.Struct, forbid_unknown_fields=True):
    text: str
    path: str = ""


JOBS: dict[str, Callable[[Source], object]] = {
    "markdown": lambda source: markdown_tree(source.text),
    "highlight": lambda source: highlight(source.text, path=source.path),
}


def serve(job: Callable[[Source], object]) -> None:
    os.nice(5)
    # The alarm's default action ends the process, also in the middle of a match and with the server gone.
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    while True:
        signal.alarm(IDLE_SECONDS)
        head = sys.stdin.buffer.read(REQUEST_HEAD.size)
        if len(head) < REQUEST_HEAD.size:
            return
        signal.alarm(RENDER_SECONDS)
        status, body = _answer(job, sys.stdin.buffer.read(*REQUEST_HEAD.unpack(head)))
        sys.stdout.buffer.write(RESPONSE_HEAD.pack(status, len(body)) + body)
        sys.stdout.buffer.flush()


def _answer(job: Callable[[Source], object], request: bytes) -> tuple[int, bytes]:
    try:
        sources = msgspec.json.decode(request, type=list[Source])
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        return 400, f"expected a list of {{text, path?}}: {error}\n".encode()
    results = [b"null"] * len(sources)  # the page shows such a source as plain text
    for index, source in enumerate(sources):
        with suppress(RecursionError):
            results[index] = msgspec.json.encode(job(source))
    return 200, b"[" + b",".join(results) + b"]"


if __name__ == "__main__":
    serve(JOBS[sys.argv[1]])
