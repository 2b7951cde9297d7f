"""From the command line's options to a connected client."""

import functools
import math
import os
import shlex
import ssl
from argparse import Namespace
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path

import trio

from stagedoor.ui.cli.failure import Failure
from stagedoor.ui.client import Client, ClientError, RpcError, connect
from stagedoor.ui.client.address import read_address
from stagedoor.ui.folders import default_state

# How long a command with a job to finish waits for a server that went away.
BRIEF_PATIENCE_SECONDS = 5
ENDLESS = math.inf

Body = Callable[[Client, Namespace], Awaitable[int]]


@asynccontextmanager
async def connected(
    args: Namespace, *, name: str = "cli", patience_seconds: float = ENDLESS, as_agent: bool = False
) -> AsyncIterator[Client]:
    if args.url is None and args.token_file:
        raise Failure("--token-file needs --url; a state folder has its own token")
    if args.url is not None and args.state:
        raise Failure("give --url or --state, not both")
    try:
        async with connect(
            state=args.state,
            url=args.url,
            token=None if args.url is None else _token(args.token_file),
            as_agent=as_agent,
            name=name,
            ssl_context=_trust(args.ca_file),
            reconnect_seconds=patience_seconds,
        ) as client:
            yield client
    except (ClientError, RpcError) as error:
        raise Failure(str(error)) from error


def client_command(body: Body) -> Callable[[Namespace], int]:
    """Make a subcommand of `body`. With `--follow` it outwaits any absence of the server."""

    async def run(args: Namespace) -> int:
        patience = ENDLESS if getattr(args, "follow", False) else BRIEF_PATIENCE_SECONDS
        async with connected(args, patience_seconds=patience) as client:
            return await body(client, args)

    @functools.wraps(body)
    def command(args: Namespace) -> int:
        return trio.run(run, args)

    return command


def token_of(args: Namespace) -> str:
    if args.url is not None:
        return _token(args.token_file)
    return read_address(Path(args.state or default_state()), as_agent=False).token


def command_line(args: Namespace, *words: str) -> str:
    """A command to suggest, for the same server."""
    options = {
        "--state": args.state,
        "--url": args.url,
        "--token-file": args.token_file,
        "--ca-file": args.ca_file,
    }
    server = [word for name, value in options.items() if value is not None for word in (name, str(value))]
    return shlex.join(["stagedoor", *words, *server])


def _token(file: Path | None) -> str:
    if file is None:
        if token := os.environ.get("STAGEDOOR_TOKEN", "").strip():
            return token
        raise Failure("--url needs a token: set STAGEDOOR_TOKEN, or give --token-file")
    try:
        return file.read_text("utf-8-sig", errors="replace").strip()
    except OSError as error:
        raise Failure(f"cannot read the token file {file}: {error.strerror}") from error


def _trust(file: Path | None) -> ssl.SSLContext | None:
    try:
        return ssl.create_default_context(cafile=file) if file else None
    except OSError as error:
        cause = "it holds no PEM certificate" if isinstance(error, ssl.SSLError) else error.strerror
        raise Failure(f"cannot use the CA file {file}: {cause}") from error
