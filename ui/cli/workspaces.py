"""`stagedoor workspaces`, and `stagedoor` where a server runs already."""

import os
from argparse import Namespace

import trio

from stagedoor.protocol.commands.server import WorkspaceAdd, WorkspaceRemove
from stagedoor.ui.cli.connecting import client_command, token_of
from stagedoor.ui.cli.failure import Failure
from stagedoor.ui.cli.new_chat import current_folder, workspace_holding
from stagedoor.ui.cli.opening import open_from_client, sign_in_link
from stagedoor.ui.cli.printing import plain, remark, say, say_json, say_table
from stagedoor.ui.client import Client, ConnectionFailed, RpcError, connect

_START_OPTIONS = ("config", "port", "tls_cert", "tls_key", "behind_proxy", "no_path_guard")


@client_command
async def listing(client: Client, args: Namespace) -> int:
    if args.json:
        say_json(client.server.workspaces)
    else:
        say_table(("NAME", "PATH"), [[("cyan", it.name), ("", it.path)] for it in client.server.workspaces])
    return 0


@client_command
async def add(client: Client, args: Namespace) -> int:
    path = str(args.dir) if args.url else os.path.join(current_folder(), os.path.expanduser(args.dir))
    name = (await client.call(WorkspaceAdd(path=path))).name
    say([plain(f"serving {name}")])
    return 0


@client_command
async def remove(client: Client, args: Namespace) -> int:
    name = args.name
    if not args.url and all(workspace.name != name for workspace in client.server.workspaces):
        path = os.path.realpath(name)
        name = next((it.name for it in client.server.workspaces if it.path == path), name)
    await client.call(WorkspaceRemove(name=name))
    say([plain(f"no longer serving {name}; its chats and their drafts stay")])
    return 0


def join_running_server(args: Namespace) -> bool:
    """Have it serve the current folder, and open that. False if no server answers."""
    try:
        page, name = trio.run(_join, args)
    except ConnectionFailed:
        return False
    except RpcError as error:
        raise Failure(str(error)) from error
    link = sign_in_link(page, token_of(args), workspace=name)
    say([plain(f"The Stagedoor that is running serves this folder as {name}"), plain(f"Open {link}")])
    if unused := [f"--{option.replace('_', '-')}" for option in _START_OPTIONS if getattr(args, option)]:
        remark(
            f"It keeps its own settings. For {', '.join(unused)}, stop it or give another --state.", "yellow"
        )
    if args.open_page:
        open_from_client(link)
    return True


async def _join(args: Namespace) -> tuple[str, str]:
    async with connect(state=args.state, name="cli", reconnect_seconds=0) as client:
        folder = current_folder()
        if served := workspace_holding(client, folder):
            return client.page_url, served.name
        return client.page_url, (await client.call(WorkspaceAdd(path=str(folder)))).name
