"""Rendering in a process of its own.

A regular expression that backtracks holds the interpreter's lock, so a thread would stall the server.
"""

import struct
import subprocess
import sys

import trio

from stagedoor.runtime.http import Response

REQUEST_BYTES = 2 * 1024 * 1024
WAITING_REQUESTS = 64
RENDER_SECONDS = 5
START_SECONDS = 20
IDLE_SECONDS = 120

REQUEST_HEAD = struct.Struct(">I")  # the body's length
RESPONSE_HEAD = struct.Struct(">HI")  # an HTTP status, and the body's length


class Renderer:
    """Starts its worker on demand. The worker ends itself when idle, out of time, or left by the server."""

    def __init__(self, job: str) -> None:
        self._job = job
        self._turn = trio.Lock()
        self._worker: trio.Process | None = None

    async def render(self, body: bytes) -> Response:
        if len(body) > REQUEST_BYTES:
            return Response(413, f"a request to render is at most {REQUEST_BYTES} bytes\n".encode())
        if self._turn.statistics().tasks_waiting >= WAITING_REQUESTS:
            return Response(503, b"too much waits to be rendered; try again\n")
        async with self._turn:
            try:
                with trio.move_on_after(START_SECONDS + RENDER_SECONDS):
                    return await self._exchange(body)
            except (EOFError, trio.BrokenResourceError):
                pass
            except OSError as error:
                return Response(503, f"cannot start the renderer: {error.strerror}\n".encode())
        return Response(422, f"could not be rendered in {RENDER_SECONDS} s\n".encode())

    async def _exchange(self, body: bytes) -> Response:
        if self._worker and self._worker.poll() is not None:
            await self._stop()
        if not self._worker:
            # -P: the current folder may be a workspace, whose files must never be imported.
            command = [sys.executable, "-P", "-m", "stagedoor.ui.web.worker", self._job]
            self._worker = await trio.lowlevel.open_process(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
            )
        assert self._worker.stdin and self._worker.stdout
        try:
            await self._worker.stdin.send_all(REQUEST_HEAD.pack(len(body)) + body)
            status, length = RESPONSE_HEAD.unpack(await _receive(self._worker.stdout, RESPONSE_HEAD.size))
            result = await _receive(self._worker.stdout, length)
        except BaseException:
            await self._stop()  # half an exchange is in its pipes
            raise
        return Response(status, result, "application/json") if status == 200 else Response(status, result)

    async def _stop(self) -> None:
        worker, self._worker = self._worker, None
        assert worker and worker.stdio
        worker.kill()
        with trio.CancelScope(shield=True):
            await worker.stdio.aclose()
            await worker.wait()


async def _receive(stream: trio.abc.ReceiveStream, length: int) -> bytes:
    data = bytearray()
    while len(data) < length:
        chunk = await stream.receive_some(min(length - len(data), 1 << 16))
        if not chunk:
            raise EOFError
        data += chunk
    return bytes(data)
