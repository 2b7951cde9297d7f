"""`stagedoor pending`, `show`, `accept` and `reject`."""

from argparse import Namespace
from typing import Any

from stagedoor.protocol.commands.review import PendingGet, PendingResolve
from stagedoor.protocol.shapes import Pending
from stagedoor.ui.cli import diffs
from stagedoor.ui.cli.connecting import client_command
from stagedoor.ui.cli.failure import Failure
from stagedoor.ui.cli.history import read_history
from stagedoor.ui.cli.lookup import Unknown, by_prefix, find_chat, find_pending, list_pending
from stagedoor.ui.cli.printing import Span, age, plain, remark, say, say_json, say_table
from stagedoor.ui.client import Client
from stagedoor.ui.wording import decisions, kind_of, subject


@client_command
async def pending(client: Client, args: Namespace) -> int:
    waiting = await list_pending(client, args.chat)
    if args.json:
        say_json(waiting)
    elif waiting:
        say_table(("ID", "CHAT", "AGE", "KIND", "LINES", "WHAT"), [_row(item) for item in decisions(waiting)])
    else:
        remark("Nothing waits.")
    return 0


@client_command
async def show(client: Client, args: Namespace) -> int:
    try:
        found = await find_pending(client, args.id, args.chat)
        get = PendingGet(chat=found.chat, id=found.id)
    except Unknown as unknown:
        if args.chat is None:
            raise Failure(f"{unknown}; for one that expired, give --chat") from None
        get = await _find_expired(client, await find_chat(client, args.chat), args.id)
    detail = await client.call(get)
    if args.json:
        say_json(detail)
    else:
        say(diffs.approval_lines(detail))
    return 0


async def _find_expired(client: Client, chat: str, prefix: str) -> PendingGet:
    expired: dict[str, PendingGet] = {}

    def take(event: dict[str, Any]) -> None:
        if event["type"] == "pending_resolved" and event["resolution"] == "expired":
            expired[event["id"]] = PendingGet(chat=chat, id=event["id"])

    await read_history(client, chat, 0, take)
    try:
        return by_prefix(prefix, expired, "expired approval")
    except Unknown:  # its event may be past retention
        return PendingGet(chat=chat, id=prefix)


@client_command
async def accept(client: Client, args: Namespace) -> int:
    found = await find_pending(client, args.id)
    if args.always and not found.suggested_rules:
        raise Failure(f"--always does not apply: no rule can be made from {found.id}")
    if args.trust_turn and found.turn is None:
        raise Failure(f"--trust-turn does not apply: {found.id} is not a write of an agent's turn")
    resolve = PendingResolve(
        chat=found.chat,
        id=found.id,
        action="accept",
        hunks=args.hunks,
        note=args.note,
        always=args.always,
        trust_turn=args.trust_turn,
    )
    await _answer(client, found, resolve)
    if args.always:
        say(plain(f"always allowed: {rule}") for rule in found.suggested_rules)
    return 0


@client_command
async def reject(client: Client, args: Namespace) -> int:
    found = await find_pending(client, args.id)
    await _answer(
        client, found, PendingResolve(chat=found.chat, id=found.id, action="reject", note=args.note)
    )
    return 0


async def _answer(client: Client, found: Pending, resolve: PendingResolve) -> None:
    answer = await client.call(resolve)
    if diffs.went_wrong(answer):
        raise Failure(": ".join(filter(None, (answer.result, subject(found), answer.text))))
    say(diffs.answer_lines(answer, subject(found)))


def _row(item: Pending) -> list[Span]:
    return [
        ("cyan", item.id),
        ("dim", item.chat),
        ("", age(item.time)),
        (diffs.KIND_STYLES[kind_of(item)], kind_of(item)),
        ("", diffs.size(item)),
        ("", subject(item)),
    ]
