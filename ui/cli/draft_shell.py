"""`stagedoor shell`: the person's own program, in a chat's draft."""

import os
import signal
from argparse import Namespace
from contextlib import suppress

import trio

from stagedoor.protocol.commands.drafts import DraftEnter, DraftLeave, Entrance
from stagedoor.ui.cli.connecting import connected
from stagedoor.ui.cli.failure import Failure
from stagedoor.ui.cli.lookup import find_chat
from stagedoor.ui.cli.printing import remark
from stagedoor.ui.client import ChatFeed, ClientError
from stagedoor.ui.tasks import open_nursery

HANG_UP_SECONDS = 2


def shell(args: Namespace) -> int:
    if args.url is not None:
        raise Failure("`shell` works only on the server's machine, with --state")
    return trio.run(_visit, args)


async def _visit(args: Namespace) -> int:
    # The draft is kept open for one connection, so there is no waiting for the next.
    async with connected(args, patience_seconds=0) as client:
        chat = await find_chat(client, args.chat)
        async with client.watch_chat(chat) as feed, open_nursery() as nursery:
            entrance = await client.call(DraftEnter(chat=chat))
            if not args.program:
                remark("This shell is in the draft: what you change here is reviewed with it. `exit` leaves.")
                remark("It is not confined: outside the project, what you run changes the real files.")
            nursery.start_soon(_fail_when_gone, feed)
            code = await _run(entrance, args.program or [os.environ.get("SHELL") or "sh"], chat)
            nursery.cancel_scope.cancel()
        await client.call(DraftLeave(chat=chat, visit=entrance.visit))
    return code if code >= 0 else 128 - code


async def _run(entrance: Entrance, program: list[str], chat: str) -> int:
    env = {**os.environ, "PWD": entrance.cwd, **entrance.env, "STAGEDOOR_DRAFT": chat}
    with trio.open_signal_receiver(signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGHUP) as signals:
        try:
            process = await trio.lowlevel.open_process([*entrance.argv, *program], cwd=entrance.cwd, env=env)
        except OSError as error:
            raise Failure(f"cannot run {error.filename or program[0]}: {error.strerror}") from None

        async def pass_signals_on() -> None:
            async for number in signals:
                if number in (signal.SIGTERM, signal.SIGHUP):  # the terminal gives it the others itself
                    process.send_signal(number)

        try:
            async with open_nursery() as nursery:
                nursery.start_soon(pass_signals_on)
                code = await process.wait()
                nursery.cancel_scope.cancel()
        finally:
            process.send_signal(signal.SIGHUP)  # which a shell passes on to its jobs
            with trio.move_on_after(HANG_UP_SECONDS, shield=True):
                await process.wait()
            process.kill()
    return code


async def _fail_when_gone(feed: ChatFeed) -> None:
    with suppress(ClientError):
        async for _ in feed:
            pass
        raise Failure("the chat was deleted, so the shell was ended")
    raise Failure("the connection to the server was lost, so the shell was ended")
