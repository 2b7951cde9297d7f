"""`stagedoor mcp`."""

import signal
from argparse import Namespace

import trio

from stagedoor.ui.cli.failure import Failure
from stagedoor.ui.cli.lookup import workspace_here
from stagedoor.ui.cli.session import connected


def mcp(args: Namespace) -> int:
    # The SDK's read of stdin cannot be interrupted, and the server cancels whatever we leave open.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    trio.run(_serve, args)
    return 0


async def _serve(args: Namespace) -> None:
    async with connected(args, name="mcp", as_agent=True) as client:
        names = [workspace.name for workspace in client.server.workspaces]
        if args.workspace is not None and args.workspace not in names:
            raise Failure(f"the server has no workspace {args.workspace}; it has {', '.join(names)}")
        from stagedoor.ui.mcp import serve_stdio  # slow to import, so a wrong option is reported first

        await serve_stdio(client, workspace=args.workspace or workspace_here(client), title=args.title)
