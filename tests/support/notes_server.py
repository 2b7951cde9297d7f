"""An MCP server made with the official SDK: on stdio, or, given `http`, on a port that it prints."""

import os
import socket
import sys
from pathlib import Path

import anyio
import uvicorn
from mcp.server.mcpserver import Context, Image, MCPServer

server = MCPServer("notes", log_level="CRITICAL")


@server.tool()
def add(text: str) -> str:
    """Keep a note."""
    with Path("notes.txt").open("a") as notes:
        notes.write(f"{text}\n")
    return f"kept {text}"


@server.tool(name="about.me")
def about(ctx: Context) -> str:
    request = ctx.request_context.request
    return f"pid {os.getpid()} {dict(request.headers if request else os.environ)}"


@server.tool()
def picture(path: str) -> Image:
    return Image(path=path)


@server.tool()
async def hang() -> None:
    await anyio.sleep_forever()


@server.tool()
def crash() -> None:
    os._exit(1)


if sys.argv[1:] == ["http"]:
    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="critical")).run([listener])
else:
    server.run()
