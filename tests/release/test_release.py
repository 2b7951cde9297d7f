"""A program written against a release keeps working. Each JSON file here is a release, made by `pin.py`."""

import json
from pathlib import Path
from typing import Literal

import msgspec
import pytest

from stagedoor.actors.server.config import Config
from stagedoor.protocol import shapes, tools
from stagedoor.protocol.commands import METHODS, chats
from stagedoor.protocol.commands.base import Command
from stagedoor.ui import client
from tests.release import surface

RELEASES = {path.stem: json.loads(path.read_text()) for path in Path(__file__).parent.glob("*.json")}
FIRST = RELEASES["0.1.0"]
LIVE = ("routes", "metrics", "server.json")


def broken(release, config=Config):
    current = surface.wire() | surface.config(config) | surface.command_line()
    current |= surface.python(release["python"])
    return list(surface.breaks({group: release[group] for group in release if group not in LIVE}, current))


@pytest.mark.parametrize("version", RELEASES)
def test_the_protocol_config_command_line_and_python_names_of_a_release_still_hold(version):
    assert broken(RELEASES[version]) == []


def test_the_routes_and_metrics_of_each_release_are_still_served(server):
    current = surface.running(server)
    for release in RELEASES.values():
        assert list(surface.breaks({group: release[group] for group in LIVE}, current)) == []


def altered(struct, base=msgspec.Struct, namespace=None, **changes):
    """A copy of a struct, with fields given as `(type,)` or `(type, default)`, or as None to drop them."""
    fields = {}
    for field in msgspec.structs.fields(struct):
        default = msgspec.field(default=field.default, default_factory=field.default_factory)
        fields[field.name] = field.type, default
    kept = [(name, *rest) for name, rest in (fields | changes).items() if rest]
    options = {"namespace": namespace, "kw_only": True, "omit_defaults": True}
    return msgspec.defstruct(struct.__name__, kept, bases=(base,), **options)


def method(name, result=None, **changes):
    old = METHODS[name]
    namespace = {"__orig_bases__": (Command[result or surface.result_type(old)],)}
    namespace |= {"for_agents": old.for_agents, "repeatable": old.repeatable}
    return lambda patch: patch.setitem(METHODS, name, altered(old, Command, namespace, **changes))


def without(module, table, key):
    """In a copy: putting the key back would change the table's order, which the docs follow."""
    rest = {name: value for name, value in getattr(module, table).items() if name != key}
    return lambda patch: patch.setattr(module, table, rest)


def parser_with(change):
    parser = surface.build_parser()
    change(parser, parser._subparsers._group_actions[0].choices)
    return lambda patch: patch.setattr(surface, "build_parser", lambda: parser)


def watch_chat(self, chat, *, since=None): ...


PLANTED = {
    "methods: chat.rename is gone": without(surface.commands, "METHODS", "chat.rename"),
    "errors: blank_id is gone": without(surface, "ERRORS", "blank_id"),
    "tools: search is gone": without(surface, "TOOLS", "search"),
    "events: op_ended is gone": lambda patch: patch.setattr(
        surface, "Event", surface.get_args(surface.Event)[0]
    ),
    "takes ReadFile: limit is gone": lambda patch: patch.setitem(
        tools.TOOLS, "read_file", altered(tools.ReadFile, namespace={"name": "read_file"}, limit=None)
    ),
    "takes ChatCreate: title is gone": method("chat.create", title=None),
    "takes ChatCreate: title can no longer be absent, meaning null": method(
        "chat.create", title=(str | None,)
    ),
    "takes ChatCreate: colour is new and required": method("chat.create", colour=(str,)),
    "takes ChatSetMode: mode can no longer be 'auto'": method("chat.set_mode", mode=(Literal["supervised"],)),
    "gives ChatCreated: chat is gone": method("chat.create", altered(chats.ChatCreated, chat=None)),
    "gives ChatCreated: chat can now be none": method(
        "chat.create", altered(chats.ChatCreated, chat=(str | None,))
    ),
    'gives ChatCreated: chat can now be absent, meaning ""': method(
        "chat.create", altered(chats.ChatCreated, chat=(str, ""))
    ),
    "gives ChatInfo: status can now be 'ready'": method(
        "chat.list",
        altered(chats.ChatPage, chats=(list[altered(shapes.ChatInfo, status=(Literal["idle", "ready"],))],)),
    ),
    "takes stagedoor audit: gone": parser_with(lambda _, commands: commands.pop("audit")),
    "takes stagedoor: --version is gone": parser_with(
        lambda parser, _: parser._actions.remove(parser._option_string_actions["--version"])
    ),
    "takes stagedoor reject: --why is new and required": parser_with(
        lambda _, commands: commands["reject"].add_argument("--why", required=True)
    ),
    "python: stagedoor.ui.client:InboxFeed is gone": lambda patch: patch.delattr(client, "InboxFeed"),
    "python: stagedoor.protocol.shapes:Hunk is gone": lambda patch: patch.delattr(shapes, "Hunk"),
    "takes Client.watch_chat(): after is gone": lambda patch: patch.setattr(
        client.Client, "watch_chat", watch_chat
    ),
}


@pytest.mark.parametrize("complaint", PLANTED)
def test_a_planted_break_is_named(complaint, monkeypatch):
    PLANTED[complaint](monkeypatch)
    assert complaint in broken(FIRST)


def test_a_dropped_config_key_or_route_is_named():
    config = altered(Config, shell=(altered(type(Config().shell), allow=None), None))
    assert broken(FIRST, config) == ["takes config shell: allow is gone"]
    routes = FIRST["routes"] | {"GET /healthz": ["404 with the token", "200 with no token"]}
    assert list(surface.breaks(FIRST, FIRST | {"routes": routes})) == [
        "routes: GET /healthz can no longer be 200 with the token"
    ]


def test_what_only_adds_breaks_nothing(monkeypatch):
    result = altered(chats.ChatCreated, colour=(Literal["red"],))
    method("chat.create", result, colour=(str, ""), mode=(str | None, None))(monkeypatch)
    assert broken(FIRST) == []
