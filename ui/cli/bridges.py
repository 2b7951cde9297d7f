"""`stagedoor mcp` and `stagedoor acp`."""

import signal
from argparse import Namespace
from pathlib import Path

import trio

from stagedoor.ui.cli.connecting import connected
from stagedoor.ui.cli.failure import Failure
from stagedoor.ui.cli.new_chat import choose_workspace, create_chat, current_folder
from stagedoor.ui.cli.printing import remark
from stagedoor.ui.client import RpcError


def mcp(args: Namespace) -> int:
    # The SDK's read of stdin cannot be interrupted, and the server cancels whatever we leave open.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    trio.run(_serve_mcp, args)
    return 0


def acp(args: Namespace) -> int:
    trio.run(_serve_acp, args)
    return 0


async def _serve_mcp(args: Namespace) -> None:
    async with connected(args, name="mcp", as_agent=True) as client:
        # An agent starts its MCP servers in every project, also those that it will not use them in.
        workspace, fallback = choose_workspace(client, args, current_folder(), strict=False)
        if fallback:
            remark(fallback)
        from stagedoor.ui.mcp import serve_stdio  # slow to import, so a wrong option is reported first

        await serve_stdio(client, workspace=workspace, title=args.title, draft=args.draft)


async def _serve_acp(args: Namespace) -> None:
    from stagedoor.ui.acp.agent import serve_stdio

    async with connected(args, name="editor") as client:

        async def create(folder: Path) -> tuple[str, str | None]:
            try:
                return await create_chat(client, args, folder)
            except Failure as failure:
                raise RpcError("invalid_params", str(failure)) from None

        await serve_stdio(client, create)
