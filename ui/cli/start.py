"""`stagedoor` with no command. It imports only the server or only the client, whichever it needs."""

import os
from argparse import Namespace

from stagedoor.ui.folders import default_state


def start(args: Namespace) -> int:
    if os.path.exists((args.state or default_state()) / "server.json"):
        from stagedoor.ui.cli.workspaces import join_running_server

        if join_running_server(args):
            return 0
    from stagedoor.ui.cli.serve import run

    return run(args)
