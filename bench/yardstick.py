"""What one bare trio-websocket echo of 2 KB costs on this machine, now."""

import asyncio
from functools import partial

from websockets.asyncio.client import ClientConnection

from bench.files import content_of
from bench.load import saturate
from bench.process import companion, free_port
from bench.run import Run, expect
from bench.wire import open_socket

_MESSAGE = content_of("echo")


async def echo_cpu_us(run: Run) -> float:
    async def echo(socket: ClientConnection) -> None:
        await socket.send(_MESSAGE)
        expect(await socket.recv() == _MESSAGE, "the echo differs")

    run.say("bare echoes")
    port = free_port()
    scratch = run.scratch()
    async with companion("echo", scratch, str(port)) as process:
        sockets = [await open_socket(f"ws://127.0.0.1:{port}") for _ in range(run.size(100, 10))]
        echoes = await saturate(process, (partial(echo, each) for each in sockets), run.size(5, 0.2))
        await asyncio.gather(*(each.close() for each in sockets))
    return echoes.cpu_us
