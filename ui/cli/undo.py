"""`stagedoor undo` and `redo`."""

from argparse import Namespace
from typing import NamedTuple

from stagedoor.protocol.commands.review import ChangeList, ChangeRedo, ChangeUndo
from stagedoor.protocol.shapes import AppliedChange
from stagedoor.ui.cli import diffs
from stagedoor.ui.cli.connecting import client_command
from stagedoor.ui.cli.failure import Failure
from stagedoor.ui.cli.lookup import by_prefix, find_chat, list_chats
from stagedoor.ui.cli.printing import Line, age, remark, say, say_table
from stagedoor.ui.client import Client, RpcError
from stagedoor.ui.wording import counted, one_line

Toggle = ChangeUndo | ChangeRedo


class Landed(NamedTuple):
    chat: str
    change: AppliedChange


@client_command
async def undo(client: Client, args: Namespace) -> int:
    if args.since is not None and args.chat is None:
        raise Failure("--since needs --chat, since each chat counts its own events")
    if (args.list or args.since is not None) and (args.group or args.turn):
        raise Failure("--group and --turn go with one change, not with --list or --since")
    chats = await _chats(client, args.chat)
    if args.list:
        _say_changes([landed for chat in chats for landed in await _changes(client, chat)])
        return 0
    if args.since is not None:
        return _tell(*await toggle(client, ChangeUndo(chat=next(iter(chats)), since=args.since)))
    return _tell(*await toggle(client, await pick(client, ChangeUndo, chats, args.id, _scope(args))))


@client_command
async def redo(client: Client, args: Namespace) -> int:
    chats = await _chats(client, args.chat)
    return _tell(*await toggle(client, await pick(client, ChangeRedo, chats, args.id, _scope(args))))


async def pick(
    client: Client, kind: type[Toggle], chats: dict[str, float], prefix: str | None, scope: str
) -> Toggle:
    """The change with that id, or else the newest; with the `scope` group or turn, all that came with it."""
    undone = kind is ChangeRedo
    if prefix is None:
        chat, change = await _newest(client, chats, undone)
    else:
        chat, change = await _find(client, chats, prefix)
    if not scope:
        if change.undone != undone:
            raise Failure(f"{change.id} ({change.path}) is {'not undone' if undone else 'undone already'}")
        return kind(chat=chat, id=change.id)
    if scope == "turn" and change.turn is None:
        raise Failure(f"{change.id} ({change.path}) was not made in an agent's turn")
    return kind(chat=chat, op=change.turn if scope == "turn" else change.op)


async def toggle(client: Client, command: Toggle) -> tuple[list[Line], list[str]]:
    """What was undone or redone, and what stood in the way of the rest."""
    results = (await client.call(command)).results
    if not results:
        return [], ["there is nothing to undo"]
    changes = {change.id: change for _, change in await _changes(client, command.chat)}
    verb = "undone" if isinstance(command, ChangeUndo) else "redone"
    done, problems = [], []
    for answer in results:
        change = changes.get(answer.id)
        path = _name(change) if change else answer.id
        if diffs.went_wrong(answer):
            problems.append(f"{answer.result} in {path}: {answer.text}")
        elif not (change and change.moved_to):
            done.append([("green", verb), ("", f" {path}"), ("dim", f"  {answer.id}")])
    # As one, they all fail for the same cause, which each of them names.
    return done, problems[:1] if command.op or command.id else problems


def _scope(args: Namespace) -> str:
    return "turn" if args.turn else "group" if args.group else ""


def _tell(done: list[Line], problems: list[str]) -> int:
    say(done)
    if problems:
        raise Failure("; ".join(problems))
    return 0


async def _chats(client: Client, prefix: str | None) -> dict[str, float]:
    """Each with the time of its last event, newest first."""
    if prefix is not None:
        return {await find_chat(client, prefix): 0.0}
    active = [info for info in await list_chats(client) if info.seq]
    return {info.chat: info.updated for info in sorted(active, key=lambda info: -info.updated)}


async def _changes(client: Client, chat: str) -> list[Landed]:
    changes: list[AppliedChange] = []
    before = None
    try:
        while page := (await client.call(ChangeList(chat=chat, before=before))).changes:
            changes += page
            before = page[-1].seq
    except RpcError as error:
        if error.code != "unknown_chat":  # deleted since it was listed
            raise
    return [Landed(chat, change) for change in changes]


async def _newest(client: Client, updated: dict[str, float], undone: bool) -> Landed:
    newest = None
    for chat, moment in updated.items():
        if newest and moment < newest.change.time:
            break
        found = next((it for it in await _changes(client, chat) if it.change.undone == undone), None)
        if found and (newest is None or found.change.time > newest.change.time):
            newest = found
    if newest is None:
        raise Failure(f"there is nothing to {'redo' if undone else 'undo'}")
    return newest


async def _find(client: Client, chats: dict[str, float], prefix: str) -> Landed:
    matches: dict[str, Landed] = {}
    for chat in chats:
        matches |= {
            it.change.id: it for it in await _changes(client, chat) if it.change.id.startswith(prefix)
        }
        if prefix in matches:
            break
    return by_prefix(prefix, matches, "applied change")


def _name(change: AppliedChange) -> str:
    if change.moved_from or change.moved_to:
        return f"{change.moved_from or change.path} → {change.moved_to or change.path}"
    others = (change.files or 1) - 1
    return f"{change.path} and {counted(others, 'more file')}" if others else change.path


def _kind(change: AppliedChange) -> str:
    return "rename" if change.moved_from else change.kind


def _say_changes(changes: list[Landed]) -> None:
    if not changes:
        return remark("No change has been applied.")
    rows = [
        [
            ("cyan", change.id),
            ("dim", chat),
            ("", str(change.seq)),
            ("", age(change.time)),
            ("dim", "undone") if change.undone else (diffs.KIND_STYLES[_kind(change)], _kind(change)),
            ("", _name(change) + (f"  ($ {one_line(change.command)})" if change.command else "")),
        ]
        for chat, change in sorted(changes, key=lambda landed: -landed.change.time)
        if not change.moved_to
    ]
    say_table(("ID", "CHAT", "SEQ", "AGE", "KIND", "PATH"), rows)
