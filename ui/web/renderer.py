"""Markdown and colours for the page: a JSON list of sources in, a list of results out.

A regular expression that backtracks holds the interpreter's lock, so the work is a worker's.
"""

from contextlib import suppress
from functools import partial
from typing import Literal

import msgspec

from stagedoor.runtime.http import Response
from stagedoor.runtime.offload import Threads
from stagedoor.runtime.workers import WorkerFailed, run_in_worker

REQUEST_BYTES = 2 * 1024 * 1024
WAITING_REQUESTS = 64
RENDER_SECONDS = 5

Kind = Literal["markdown", "highlight"]


class Source(msgspec.Struct, forbid_unknown_fields=True):
    text: str
    path: str = ""


class Renderer:
    """Renders one request at a time."""

    def __init__(self, kind: Kind) -> None:
        self._kind = kind
        self._offload = Threads(1)
        self._requests = 0

    async def render(self, body: bytes) -> Response:
        if len(body) > REQUEST_BYTES:
            return Response(413, f"a request to render is at most {REQUEST_BYTES} bytes\n".encode())
        if self._requests > WAITING_REQUESTS:
            return Response(503, b"too much waits to be rendered; try again\n")
        work = partial(run_in_worker, partial(_answer, self._kind, body), cpu_seconds=RENDER_SECONDS)
        self._requests += 1
        try:
            return await self._offload(work, abandon=True)
        except WorkerFailed as failure:
            return Response(422 if failure.timed_out else 503, f"could not be rendered: {failure}\n".encode())
        finally:
            self._requests -= 1


def _answer(kind: Kind, request: bytes) -> Response:
    from stagedoor.ui.web.highlight import highlight  # slow to import, and only a worker needs them
    from stagedoor.ui.web.markdown import markdown_tree

    try:
        sources = msgspec.json.decode(request, type=list[Source])
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        return Response(400, f"expected a list of {{text, path?}}: {error}\n".encode())
    results = [b"null"] * len(sources)  # the page shows such a source as plain text
    for index, source in enumerate(sources):
        with suppress(RecursionError):
            text, path = source.text, source.path
            result = markdown_tree(text) if kind == "markdown" else highlight(text, path=path)
            results[index] = msgspec.json.encode(result)
    return Response(200, b"[" + b",".join(results) + b"]", "application/json")
