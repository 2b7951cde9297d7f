"""A bare trio-websocket echo server: the yardstick for the cost of a write."""

import sys
from contextlib import suppress

import trio
from trio_websocket import ConnectionClosed, WebSocketRequest, serve_websocket


async def echo(request: WebSocketRequest) -> None:
    socket = await request.accept()
    with suppress(ConnectionClosed):
        while True:
            await socket.send_message(await socket.get_message())


async def main(port: int) -> None:
    async with trio.open_nursery() as nursery:
        await nursery.start(serve_websocket, echo, "127.0.0.1", port, None)
        print("ready")


if __name__ == "__main__":
    trio.run(main, int(sys.argv[1]))
