"""Where a new chat works, and with what settings."""

import os
from argparse import Namespace
from pathlib import Path

from stagedoor.protocol.commands.chats import ChatCreate
from stagedoor.protocol.commands.server import WorkspaceInfo
from stagedoor.ui.cli.connecting import command_line
from stagedoor.ui.cli.failure import Failure
from stagedoor.ui.cli.printing import remark
from stagedoor.ui.client import Client


def current_folder() -> Path:
    try:
        return Path.cwd()
    except FileNotFoundError:
        return Path("/")


def workspace_holding(client: Client, folder: Path) -> WorkspaceInfo | None:
    """The innermost one."""
    holding = [workspace for workspace in client.server.workspaces if folder.is_relative_to(workspace.path)]
    return max(holding, key=lambda workspace: len(workspace.path), default=None)


def choose_workspace(
    client: Client, args: Namespace, folder: Path, *, strict: bool = True
) -> tuple[str, str | None]:
    """A workspace's name, and a remark if it is only the fallback. `strict` refuses that in a repository."""
    workspaces = client.server.workspaces
    if args.workspace is not None:
        if args.workspace not in (names := [workspace.name for workspace in workspaces]):
            raise Failure(f"the server has no workspace {args.workspace}; it has {', '.join(names)}")
        return args.workspace, None
    if holding := workspace_holding(client, folder):
        return holding.name, None
    # A remote server's paths say nothing about this machine's.
    repository = _repository(folder) if strict and not args.url else None
    if repository or not workspaces:
        path = str(repository or folder)
        raise Failure(
            f"{path} is not served; add it with `{command_line(args, 'workspaces', 'add', path)}`, "
            "or give --workspace"
        )
    first = workspaces[0]
    return first.name, f"No workspace holds this folder, so the chat works in {first.name} ({first.path})."


async def create_chat(client: Client, args: Namespace, folder: Path) -> tuple[str, str | None]:
    """Its id, and the remark of `choose_workspace`."""
    workspace, fallback = choose_workspace(client, args, folder)
    agents = client.server.agents
    if args.agent is None and not agents:
        raise Failure(client.server.agent_hint or "the server has no agent")
    asks = args.draft and args.network is None and client.server.protection.confined
    named = [*(args.option or ()), ("model", args.model), ("effort", args.effort)]
    create = ChatCreate(
        workspace=workspace,
        agent=agents[0].name if args.agent is None else args.agent,
        mode=args.mode or ("sandboxed" if args.draft else None),
        network="ask" if args.network == "ask" or asks else None,
        title=args.title,
        draft=bool(args.draft),
        options={name: value for name, value in named if value is not None},
    )
    return (await client.call(create)).chat, fallback


def refuse_new_chat_options(args: Namespace) -> None:
    for name in ("agent", "workspace", "mode", "title", "draft", "network", "model", "effort", "option"):
        if (value := getattr(args, name)) is not None:
            raise Failure(
                f"--{'no-' * (value is False)}{name} is for a new chat, and does not go with one that exists"
            )


async def start_chat(client: Client, args: Namespace) -> str:
    """For the current folder."""
    chat, fallback = await create_chat(client, args, current_folder())
    if fallback:
        remark(fallback, "yellow")
    return chat


def _repository(folder: Path) -> Path | None:
    return next((each for each in (folder, *folder.parents) if os.path.exists(each / ".git")), None)
