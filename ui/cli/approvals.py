"""`stagedoor pending`, `show`, `accept` and `reject`."""

from argparse import Namespace
from typing import Any

from stagedoor.protocol.commands.review import PendingApply, PendingGet, PendingList, PendingResolve
from stagedoor.protocol.shapes import Action, Pending
from stagedoor.ui.cli import diffs
from stagedoor.ui.cli.connecting import client_command
from stagedoor.ui.cli.failure import Failure
from stagedoor.ui.cli.groups import answer_group, by_group
from stagedoor.ui.cli.history import read_history
from stagedoor.ui.cli.lookup import Unknown, by_prefix, find_chat, find_pending, list_pending
from stagedoor.ui.cli.printing import Span, age, plain, remark, say, say_json, say_table
from stagedoor.ui.cli.reviewing.question import given_answers
from stagedoor.ui.client import Client
from stagedoor.ui.wording import decisions, describe_group, kind_of, shared_group, subject

_COLUMNS = ("ID", "CHAT", "AGE", "KIND", "LINES", "WHAT")
_LISTED_OF_A_GROUP = 20


@client_command
async def pending(client: Client, args: Namespace) -> int:
    waiting = await (_list_expired(client, args.chat) if args.expired else list_pending(client, args.chat))
    if args.json:
        say_json(waiting)
    elif waiting:
        most = None if args.chat else _LISTED_OF_A_GROUP
        say_table(_COLUMNS, [row for group in by_group(decisions(waiting)) for row in _rows(group, most)])
    else:
        remark("No change has expired." if args.expired else "Nothing waits.")
    return 0


async def _list_expired(client: Client, prefix: str | None) -> list[Pending]:
    if prefix is None:
        raise Failure("--expired needs --chat; `stagedoor chats` shows first those that a restart cut off")
    return (await client.call(PendingList(chat=await find_chat(client, prefix), expired=True))).pending


@client_command
async def show(client: Client, args: Namespace) -> int:
    try:
        found = await find_pending(client, args.id, args.chat)
        gets = [PendingGet(chat=found.chat, id=found.id)]
        if args.group:
            waiting = decisions(await list_pending(client, found.chat))
            members = [each for each in waiting if (each.chat, each.op) == (found.chat, found.op)]
            gets = [PendingGet(chat=each.chat, id=each.id) for each in members]
    except Unknown as unknown:
        if args.chat is None:
            raise Failure(f"{unknown}; for one that expired, give --chat") from None
        gets = [await _find_expired(client, await find_chat(client, args.chat), args.id)]
    details = [await client.call(get) for get in gets]
    if args.json:
        say_json(details if args.group else details[0])
    else:
        say(line for detail in details for line in diffs.approval_lines(detail))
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
    try:
        found = await find_pending(client, args.id, args.chat)
    except Unknown:
        if args.chat is None or args.group:
            raise
        found = by_prefix(args.id, {it.id: it for it in await _list_expired(client, args.chat)}, "approval")
        if args.note or args.always or args.trust_turn or args.answer:
            raise Failure(f"{found.id} has expired, so of these options it takes only --hunks") from None
        await _answer(client, found, PendingApply(chat=found.chat, id=found.id, hunks=args.hunks))
        return 0
    if args.group:
        if args.hunks is not None or args.always or args.trust_turn:
            raise Failure("--group takes no --hunks, --always or --trust-turn")
        return await _answer_group(client, found, "accept", args.note)
    if args.always and not found.suggested_rules:
        raise Failure(f"--always does not apply: no rule can be made from {found.id}")
    if found.question and found.question.fields and not args.answer:
        raise Failure(
            f"{found.id} is a question: answer it in `stagedoor review`, or with --answer NAME=VALUE"
        )
    if args.trust_turn and found.turn is None:
        raise Failure(f"--trust-turn does not apply: {found.id} is not a write of an agent's turn")
    resolve = PendingResolve(
        chat=found.chat,
        id=found.id,
        action="accept",
        hunks=args.hunks,
        note=args.note,
        always=args.always,
        answers=given_answers(found, args.answer) if args.answer else None,
        trust_turn=args.trust_turn,
        keep_waiting=args.keep_waiting,
    )
    await _answer(client, found, resolve)
    if args.always:
        say(plain(f"always allowed: {rule}") for rule in found.suggested_rules)
    return 0


@client_command
async def reject(client: Client, args: Namespace) -> int:
    found = await find_pending(client, args.id)
    if args.group:
        return await _answer_group(client, found, "reject", args.note)
    await _answer(
        client, found, PendingResolve(chat=found.chat, id=found.id, action="reject", note=args.note)
    )
    return 0


async def _answer_group(client: Client, member: Pending, action: Action, note: str | None) -> int:
    lines, is_done = await answer_group(client, member, action, note)
    say(lines)
    if not is_done:
        raise Failure(f"not all of the group was {'applied' if action == 'accept' else 'rejected'}")
    return 0


async def _answer(client: Client, found: Pending, resolve: PendingResolve | PendingApply) -> None:
    answer = await client.call(resolve)
    if diffs.went_wrong(answer):
        raise Failure(": ".join(filter(None, (answer.result, subject(found), answer.text))))
    say(diffs.answer_lines(answer, subject(found)))


def _rows(members: list[Pending], most: int | None) -> list[list[Span]]:
    first = members[0]
    if (group := shared_group(first)) is None:
        return [_row(first)]
    head = [*_row(first)[:3], ("bold", "group"), ("", ""), ("bold", describe_group(group))]
    rows = [head, *map(_row, members[:most])]
    if unlisted := len(members[most:]) if most else 0:
        rows.append([*head[:2], *[("", "")] * 3, ("dim", f"… and {unlisted:,} more; --chat lists all")])
    return rows


def _row(item: Pending) -> list[Span]:
    return [
        ("cyan", item.id),
        ("dim", item.chat),
        ("", age(item.time)),
        (diffs.KIND_STYLES[kind_of(item)], kind_of(item)),
        ("", diffs.size(item)),
        ("", subject(item)),
    ]
