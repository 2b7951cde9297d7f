"""The changes of one command, shown and answered as one."""

from collections.abc import Iterable

from stagedoor.protocol.commands.review import PendingList, PendingResolveAll
from stagedoor.protocol.shapes import Action, Pending
from stagedoor.ui.cli import diffs
from stagedoor.ui.cli.failure import Failure
from stagedoor.ui.cli.printing import Line, plain
from stagedoor.ui.client import Client
from stagedoor.ui.wording import counted, decisions, describe_group, shared_group, subject


def by_group(waiting: Iterable[Pending]) -> list[list[Pending]]:
    """An approval outside any group is alone in its list."""
    groups: dict[object, list[Pending]] = {}
    for pending in waiting:
        key = (pending.chat, pending.op) if shared_group(pending) else pending.id
        groups.setdefault(key, []).append(pending)
    return list(groups.values())


async def answer_group(
    client: Client, member: Pending, action: Action, note: str | None
) -> tuple[list[Line], bool]:
    """What to say of it, and whether all went as asked."""
    if member.group is None:
        raise Failure(f"{member.id} is not one of a command's changes")
    listing = PendingList(chat=member.chat)
    before = (await client.call(listing)).pending
    resolve = PendingResolveAll(chat=member.chat, action=action, op=member.op, note=note, keep_waiting=True)
    results = (await client.call(resolve)).results
    left = [each for each in (await client.call(listing)).pending if each.op == member.op and each.group]
    names = {each.id: subject(each) for each in (*before, *left)}
    results = [answer for answer in results if not answer.moved_to]
    problems = [answer for answer in results if diffs.went_wrong(answer)]
    lines = [
        line for answer in problems for line in diffs.answer_lines(answer, names.get(answer.id, answer.id))
    ]
    if done := len(results) - len(problems):
        verb, style = ("applied", "green") if action == "accept" else ("rejected", "yellow")
        lines.append([(style, verb), ("", f" {done:,} of {describe_group(member.group)}")])
    if waiting := decisions(left):
        lines.append(plain(f"{counted(len(waiting), 'change')} of it left waiting.", "yellow"))
    return lines, not problems and not left
