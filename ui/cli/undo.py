"""`stagedoor undo`."""

from argparse import Namespace
from collections.abc import AsyncIterator
from typing import NamedTuple

from stagedoor.protocol.commands.review import ChangeList, ChangeUndo
from stagedoor.protocol.shapes import AppliedChange
from stagedoor.ui.cli import diffs
from stagedoor.ui.cli.connecting import client_command
from stagedoor.ui.cli.failure import Failure
from stagedoor.ui.cli.lookup import by_prefix, find_chat, list_chats
from stagedoor.ui.cli.printing import Line, age, remark, say, say_table
from stagedoor.ui.client import Client, RpcError
from stagedoor.ui.wording import counted


class Landed(NamedTuple):
    chat: str
    change: AppliedChange


@client_command
async def undo(client: Client, args: Namespace) -> int:
    if args.since is not None and args.chat is None:
        raise Failure("--since needs --chat, since each chat counts its own events")
    if args.chat is None:
        active = [info for info in await list_chats(client) if info.seq]
        chats = {info.chat: info.updated for info in sorted(active, key=lambda info: -info.updated)}
    else:
        chats = {await find_chat(client, args.chat): 0.0}
    if args.list:
        _say_changes([landed for chat in chats for landed in await _changes(client, chat)])
        return 0
    if args.since is not None:
        command = ChangeUndo(chat=next(iter(chats)), since=args.since)
    else:
        chat, change = await (_newest(client, chats) if args.id is None else _find(client, chats, args.id))
        command = ChangeUndo(chat=chat, id=change.id)
    done, problems = await take_back(client, command)
    say(done)
    if problems:
        raise Failure("; ".join(problems))
    return 0


async def take_back(client: Client, command: ChangeUndo) -> tuple[list[Line], list[str]]:
    """What was undone, and what stood in the way of the rest."""
    results = (await client.call(command)).results
    if not results:
        return [], ["there is nothing to undo"]
    paths = {change.id: _name(change) for _, change in await _changes(client, command.chat)}
    done, problems = [], []
    for answer in results:
        path = paths.get(answer.id, answer.id)
        if diffs.went_wrong(answer):
            problems.append(f"{answer.result} in {path}: {answer.text}")
        else:
            done.append([("green", "undone"), ("", f" {path}"), ("dim", f"  {answer.id}")])
    return done, problems


async def _pages(client: Client, chat: str) -> AsyncIterator[list[AppliedChange]]:
    before = None
    while True:
        try:
            changes = (await client.call(ChangeList(chat=chat, before=before))).changes
        except RpcError as error:
            if error.code != "unknown_chat":  # deleted since it was listed
                raise
            return
        if not changes:
            return
        yield changes
        before = changes[-1].seq


async def _changes(client: Client, chat: str) -> list[Landed]:
    return [Landed(chat, change) async for page in _pages(client, chat) for change in page]


async def _newest(client: Client, updated: dict[str, float]) -> Landed:
    newest = None
    for chat, moment in updated.items():
        if newest and moment < newest.change.time:
            break
        found = next((landed for landed in await _changes(client, chat) if not landed.change.undone), None)
        if found and (newest is None or found.change.time > newest.change.time):
            newest = found
    if newest is None:
        raise Failure("there is nothing to undo")
    return newest


async def _find(client: Client, chats: dict[str, float], prefix: str) -> Landed:
    matches: dict[str, Landed] = {}
    for chat in chats:
        matches |= {
            it.change.id: it for it in await _changes(client, chat) if it.change.id.startswith(prefix)
        }
        if prefix in matches:
            break
    found = by_prefix(prefix, matches, "applied change")
    if found.change.undone:
        raise Failure(f"{found.change.id} ({found.change.path}) is undone already")
    return found


def _name(change: AppliedChange) -> str:
    others = (change.files or 1) - 1
    return f"{change.path} and {counted(others, 'more file')}" if others else change.path


def _say_changes(changes: list[Landed]) -> None:
    if not changes:
        return remark("No change has been applied.")
    rows = [
        [
            ("cyan", change.id),
            ("dim", chat),
            ("", str(change.seq)),
            ("", age(change.time)),
            ("dim", "undone") if change.undone else (diffs.KIND_STYLES[change.kind], change.kind),
            ("", _name(change)),
        ]
        for chat, change in sorted(changes, key=lambda landed: -landed.change.time)
    ]
    say_table(("ID", "CHAT", "SEQ", "AGE", "KIND", "PATH"), rows)
