"""The JSON Schema of the protocol, from its types."""

from typing import Any, get_args

import msgspec

from stagedoor.protocol.commands import METHODS
from stagedoor.protocol.commands.base import result_type
from stagedoor.protocol.commands.chats import ChatsChanged
from stagedoor.protocol.errors import ERRORS
from stagedoor.protocol.events import Event
from stagedoor.protocol.tools import TOOLS


def protocol_schema() -> dict[str, Any]:
    """A schema that validates one request, with results, notifications, tools and errors beside it."""
    types: list[Any] = [Event, ChatsChanged, *TOOLS.values(), *METHODS.values()]
    types += [result_type(command) for command in METHODS.values()]
    schemas, definitions = msgspec.json.schema_components(types, ref_template="#/$defs/{name}")
    schema_of = dict(zip(types, schemas, strict=True))
    for event in get_args(Event):  # these have defaults only so that the chat can fill them in
        definitions[event.__name__]["required"] += ["chat", "seq", "time"]
    schema_of[Event].pop("discriminator", None)
    events = {"type": "array", "items": schema_of[Event]}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "Stagedoor protocol",
        "type": "object",
        "properties": {"jsonrpc": {"const": "2.0"}, "id": {"type": ["number", "string", "null"]}},
        "required": ["jsonrpc", "method"],
        "oneOf": [
            {"properties": {"method": {"const": name}, "params": schema_of[command]}}
            for name, command in METHODS.items()
        ],
        "methods": {
            name: {"params": schema_of[command], "result": schema_of[result_type(command)]}
            for name, command in METHODS.items()
        },
        "notifications": {
            "events": {"type": "object", "properties": {"events": events}, "required": ["events"]},
            "chats": schema_of[ChatsChanged],
        },
        "tools": {name: schema_of[tool] for name, tool in TOOLS.items()},
        "errors": {name: {"code": number, "description": text} for name, (number, text) in ERRORS.items()},
        "$defs": definitions,
    }
