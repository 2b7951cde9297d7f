"""`stagedoor pending`, `show`, `accept` and `reject`."""

from argparse import Namespace

from stagedoor.protocol.commands.review import PendingGet, PendingResolve
from stagedoor.protocol.shapes import Pending
from stagedoor.ui.cli import diffs
from stagedoor.ui.cli.failure import Failure
from stagedoor.ui.cli.lookup import find_chat, find_pending, list_pending
from stagedoor.ui.cli.printing import Span, age, plain, remark, say, say_json, say_table
from stagedoor.ui.cli.session import client_command
from stagedoor.ui.client import Client


@client_command
async def pending(client: Client, args: Namespace) -> int:
    waiting = await list_pending(client, args.chat)
    if args.json:
        say_json(waiting)
    elif waiting:
        say_table(("ID", "CHAT", "AGE", "KIND", "LINES", "WHAT"), [_row(item) for item in waiting])
    else:
        remark("Nothing waits.")
    return 0


@client_command
async def show(client: Client, args: Namespace) -> int:
    try:
        found = await find_pending(client, args.id, args.chat)
        get = PendingGet(chat=found.chat, id=found.id)
    except Failure:
        if args.chat is None:
            raise
        get = PendingGet(chat=await find_chat(client, args.chat), id=args.id)  # it may have expired
    detail = await client.call(get)
    if args.json:
        say_json(detail)
    else:
        say(diffs.approval_lines(detail))
    return 0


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
        raise Failure(f"{answer.result}: {answer.text or diffs.subject(found)}")
    say(diffs.answer_lines(answer, diffs.subject(found)))


def _row(item: Pending) -> list[Span]:
    return [
        ("cyan", item.id),
        ("dim", item.chat),
        ("", age(item.time)),
        (diffs.KIND_STYLES[item.kind], item.kind),
        ("", diffs.size(item)),
        ("", diffs.subject(item)),
    ]
