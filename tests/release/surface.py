"""All that outside programs can depend on, as a table, and what a later table breaks of an earlier one.

A table maps a group to its members, and each member to its possible values. `absent` is one of the values.
Groups that start with `gives` are decoded strictly by clients, so their members may gain no value. In all
others a member may lose none, and a new member of a group that starts with `takes` must be optional.
"""

import argparse
import importlib
import inspect
import json
import pkgutil
import re
from typing import get_args, get_origin

import msgspec
from msgspec import inspect as types

from stagedoor.protocol import commands
from stagedoor.protocol.commands.base import result_type
from stagedoor.protocol.commands.chats import ChatsChanged
from stagedoor.protocol.errors import ERRORS
from stagedoor.protocol.events import Event
from stagedoor.protocol.tools import TOOLS, Delegate
from stagedoor.ui import client
from stagedoor.ui.cli.arguments import build_parser
from tests.support.http import exchange

ABSENT = "absent"
BOUNDS = ("gt", "ge", "lt", "le", "min_length", "max_length", "pattern")
TYPE_MODULES = ("errors", "events", "lifecycle", "limits", "shapes", "tools")
# The client makes these itself, and calls these methods of them.
MADE_BY_THE_CLIENT = ("Client", "ChatFeed", "ChatListFeed", "InboxFeed")
CALLED_BY_THE_CLIENT = ("hear", "wake")
ROUTES = (
    "GET /",
    "HEAD /",
    "GET /index.html",
    "GET /icon.svg",
    "GET /healthz",
    "GET /metrics",
    "GET /ws",
    "POST /signin",
    "POST /render/markdown",
    "POST /render/highlight",
)


def breaks(released, current):
    """A sentence for each way in which a program written against `released` can fail with `current`."""
    for group, members in released.items():
        if group not in current:
            yield f"{group}: gone"
            continue
        for name, old in members.items():
            new = current[group].get(name)
            if new is None:
                yield f"{group}: {name} is gone"
            elif group.startswith("gives"):
                yield from (f"{group}: {name} can now be {value}" for value in _beyond(new, old))
            else:
                yield from (f"{group}: {name} can no longer be {value}" for value in _beyond(old, new))
        for name, new in current[group].items():
            optional = any(value.startswith(ABSENT) for value in new)
            if group.startswith("takes") and name not in members and not optional:
                yield f"{group}: {name} is new and required"


def _beyond(values, allowed):
    def widened(value):
        return re.sub(r" \w+=\S+", "", re.sub(r"'.*'$", "str", value))

    return [value for value in values if not {value, widened(value), "any"} & set(allowed)]


def wire():
    table = {}

    def values(verb, kind):
        return _values(types.type_info(kind), lambda struct: describe(verb, struct))

    def describe(verb, struct):
        name, group = struct.cls.__name__, f"{verb} {struct.cls.__name__}"
        if group not in table:
            members = table[group] = {}
            for field in struct.fields:
                members[field.encode_name] = _values(field.type, lambda inner: describe(verb, inner))
                if not field.required and (verb == "takes" or struct.cls.__struct_config__.omit_defaults):
                    members[field.encode_name].append(f"{ABSENT}, meaning {_default(field)}")
        return name

    table["methods"] = {
        name: [
            *values("takes", command),
            *(f"answered by {each}" for each in values("gives", result_type(command))),
            *(flag for flag in ("for_agents", "repeatable") if getattr(command, flag)),
        ]
        for name, command in commands.METHODS.items()
    }
    table["events"] = {event.__struct_config__.tag: values("gives", event) for event in get_args(Event)}
    table["notifications"] = {"chats": values("gives", ChatsChanged)}
    table["tools"] = {tool.name: values("takes", tool) for tool in (*TOOLS.values(), Delegate)}
    table["errors"] = {name: [str(number)] for name, (number, _) in ERRORS.items()}
    return table


def config(root):
    """Tables go by their place in the file, since the names of their structs are private."""
    table = {}

    def describe(place, struct):
        group = " ".join(filter(None, (place, struct.tag)))
        table[f"takes {group}"] = {
            field.encode_name: _values(
                field.type, lambda inner, f=field: describe(f"{group} {f.name}", inner)
            )
            + [ABSENT] * (not field.required)
            for field in struct.fields
        }
        return f"{struct.tag} table" if struct.tag else "table"

    describe("config", types.type_info(root))
    return table


def _values(kind, name_struct):
    match kind:
        case types.Metadata():
            return _values(kind.type, name_struct)
        case types.UnionType():
            return [value for each in kind.types for value in _values(each, name_struct)]
        case types.LiteralType():
            return [repr(value) for value in kind.values]
        case types.StructType():
            return [name_struct(kind)]
        case types.CollectionType():
            return [f"list of {value}" for value in _values(kind.item_type, name_struct)]
        case types.DictType():
            return [f"map of {value}" for value in _values(kind.value_type, name_struct)]
        case types.TupleType():
            return [f"({', '.join('/'.join(_values(each, name_struct)) for each in kind.item_types)})"]
    bounds = (f" {name}={bound}" for name in BOUNDS if (bound := getattr(kind, name, None)) is not None)
    return [type(kind).__name__.removesuffix("Type").lower() + "".join(bounds)]


def _default(field):
    value = field.default_factory() if field.default is msgspec.NODEFAULT else field.default
    return msgspec.json.encode(value).decode()


def command_line(parser=None, words="stagedoor"):
    members = {}
    table = {f"takes {words}": members}
    actions = (parser or build_parser())._actions
    operands = [action for action in actions if not action.option_strings]
    for action in actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, inner in action.choices.items():
                table |= command_line(inner, f"{words} {name}")
            values = ["str"]
        elif action.nargs == 0:
            values = ["flag"]
        else:
            values = [repr(choice) for choice in action.choices] if action.choices else ["str"]
            values += ["flag"] * (action.nargs == "?" and action not in operands)
        values += ["several"] * (action.nargs in ("+", "*") or isinstance(action, argparse._AppendAction))
        values += [ABSENT] * (not action.required)
        for name in action.option_strings or [f"operand {operands.index(action) + 1}"]:
            members[name] = values
    return table


def public_names():
    """The client's names, and the types that the protocol's modules define."""
    names = [f"{client.__name__}:{name}" for name in client.__all__]
    modules = [*TYPE_MODULES, *(f"commands.{each.name}" for each in pkgutil.iter_modules(commands.__path__))]
    for module in (importlib.import_module(f"stagedoor.protocol.{name}") for name in modules):
        defined = re.findall(r"^(?:class )?([A-Z]\w*)(?:[(:]| =)", inspect.getsource(module), re.MULTILINE)
        for name in defined:
            if inspect.isclass(value := getattr(module, name, None)) or get_origin(value):
                names.append(f"{module.__name__}:{name}")
    tables = (":VERSION", ".commands:METHODS", ".errors:ERRORS", ".tools:TOOLS")
    return names + [f"stagedoor.protocol{name}" for name in tables]


def python(names):
    table = {"python": {}}
    for name in names:
        try:
            value = pkgutil.resolve_name(name)
        except (ImportError, AttributeError):
            continue
        short = name.partition(":")[2]
        traits = table["python"][name] = []
        if inspect.isfunction(value):
            table[f"takes {short}()"] = _arguments(value)
        elif inspect.isclass(value) and issubclass(value, msgspec.Struct):
            table[f"takes {short}()"] = _arguments(value)
            traits += [f"a {base.__name__}" for base in value.__mro__[1:] if _is_public(base, names)]
        elif inspect.isclass(value):
            traits += [f"a {base.__name__}" for base in value.__mro__[1:] if _is_public(base, names)]
            for member in _members(value):
                method = getattr(value, member, None)
                traits.append(f"async .{member}" if inspect.iscoroutinefunction(method) else f".{member}")
                if inspect.isfunction(method) and not member.startswith("_"):
                    table[f"takes {short}.{member}()"] = _arguments(method)
            if short not in MADE_BY_THE_CLIENT and inspect.isfunction(value.__init__):
                table[f"takes {short}()"] = _arguments(value)
    return table


def _is_public(base, names):
    return base is Exception or any(name.endswith(f":{base.__name__}") for name in names)


def _members(cls):
    own = [base for base in cls.__mro__ if base.__module__.startswith("stagedoor.")]
    names = {name for base in own for name in (*vars(base), *inspect.get_annotations(base))}
    if inspect.isfunction(cls.__init__):
        names |= set(vars(cls("code", "message"))) if issubclass(cls, Exception) else set()
    protocols = {"__aenter__", "__aexit__", "__aiter__", "__anext__"}
    return sorted(n for n in names if (n[0] != "_" or n in protocols) and n not in CALLED_BY_THE_CLIENT)


def _arguments(function):
    return {
        each.name: ["named"] * (each.kind != each.POSITIONAL_ONLY)
        + [f"number {number}"] * (each.kind <= each.POSITIONAL_OR_KEYWORD)
        + [ABSENT] * (each.default is not each.empty or each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD))
        for number, each in enumerate(inspect.signature(function).parameters.values(), 1)
    }


def running(server):
    """What only a live server shows: its routes, its metrics, and the file by which clients find it."""
    bearer = {"Authorization": f"Bearer {server.token}"}
    routes = {
        route: [
            f"{exchange(server.port, *route.split(), headers)[0]} {how}"
            for how, headers in (("with the token", bearer), ("with no token", {}))
        ]
        for route in ROUTES
    }
    metrics = exchange(server.port, "GET", "/metrics", bearer)[1].decode()
    announced = json.loads((server.state / "server.json").read_text())
    return {
        "routes": routes,
        "metrics": {name: [] for name in re.findall(r"^\w+", metrics, re.MULTILINE)},
        "server.json": {name: [type(value).__name__] for name, value in announced.items()},
    }
