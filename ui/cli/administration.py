"""`stagedoor status` and `rules`."""

import sys
from argparse import Namespace
from collections.abc import Iterator

from stagedoor.protocol.commands.server import ActorStatus, RuleList, RuleRemove, ServerStatus
from stagedoor.protocol.shapes import Rule
from stagedoor.ui.cli.connecting import client_command
from stagedoor.ui.cli.lookup import by_prefix
from stagedoor.ui.cli.printing import Span, duration, plain, remark, say, say_json, say_table, terminal_width
from stagedoor.ui.cli.protection import protection_lines
from stagedoor.ui.client import Client


@client_command
async def status(client: Client, args: Namespace) -> int:
    state = await client.call(ServerStatus())
    if args.json:
        say_json(state)
        return 0
    facts = client.server
    say([[("bold", f"stagedoor {facts.version}"), ("", f", up {duration(state.uptime_seconds)}")]])
    say(plain(f"workspace {workspace.name}: {workspace.path}") for workspace in facts.workspaces)
    say([*protection_lines(facts.protection, facts.path_guard, terminal_width(sys.stdout)), []])
    say_table(("ACTOR", "MAILBOX", "RESTARTS"), list(_tree(state.actors, "", "")))
    if state.chats:
        say([[]])
        rows = [[("cyan", each.chat), *(("", f"{n:,}") for n in each.takes.values())] for each in state.chats]
        say_table(("CHAT", *map(str.upper, state.chats[0].takes)), rows)
    if state.gauges:
        say([[]])
        rows = [[("", name), ("", f"{value:,.15g}")] for name, value in sorted(state.gauges.items())]
        say_table(("GAUGE", "VALUE"), rows)
    return 0


@client_command
async def rules(client: Client, args: Namespace) -> int:
    found = (await client.call(RuleList())).rules
    if args.json:
        say_json(found)
    elif found:
        rows = [_rule_row(rule) for rule in found]
        say_table(("ID", "ACTION", "FROM", "WORKSPACE", "PATTERN"), rows)
    else:
        remark("There is no rule.")
    return 0


@client_command
async def remove_rule(client: Client, args: Namespace) -> int:
    rule = by_prefix(args.id, {rule.id: rule for rule in (await client.call(RuleList())).rules}, "rule")
    await client.call(RuleRemove(id=rule.id))
    say([plain(f"removed {rule.action} {rule.pattern}")])
    return 0


def _tree(actor: ActorStatus, branch: str, indent: str) -> Iterator[list[Span]]:
    yield [
        ("", branch + actor.name),
        ("" if actor.mailbox else "dim", str(actor.mailbox)),
        ("red" if actor.restarts else "dim", str(actor.restarts)),
    ]
    for number, child in enumerate(actor.children, 1):
        last = number == len(actor.children) and not actor.more_children
        yield from _tree(child, indent + ("└─ " if last else "├─ "), indent + ("   " if last else "│  "))
    if actor.more_children:
        yield [("dim", f"{indent}└─ and {actor.more_children:,} more"), ("", ""), ("", "")]


def _rule_row(rule: Rule) -> list[Span]:
    return [
        ("cyan", rule.id),
        ("green" if rule.action == "allow" else "red", rule.action),
        ("", rule.source),
        ("", rule.workspace or "all"),
        ("", f"host {rule.pattern}" if rule.host else rule.pattern),
    ]
