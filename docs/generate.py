"""Rewrites the parts of the docs that come from the types: `make docs`."""

import inspect
from pathlib import Path
from typing import Any, get_args

import msgspec
from msgspec import inspect as kinds

from stagedoor.protocol.commands import METHODS
from stagedoor.protocol.commands.base import result_type
from stagedoor.protocol.commands.chats import ChatsChanged
from stagedoor.protocol.errors import ERRORS
from stagedoor.protocol.events import BaseEvent, Event
from stagedoor.protocol.limits import KIB, MIB, Limits
from stagedoor.protocol.tools import TOOLS

MARK = "<!-- From here on, `make docs` writes this page. -->"
_PLAIN = {
    kinds.StrType: "string",
    kinds.IntType: "integer",
    kinds.FloatType: "number",
    kinds.BoolType: "boolean",
    kinds.BytesType: "bytes",
    kinds.DictType: "object",
    kinds.NoneType: "null",
}


def table(title: str, head: str, rows: list[list[str]]) -> str:
    lines = [head.split(", "), ["---"] * len(rows[0]), *rows]
    return f"## {title}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)


def summary(kind: type) -> str:
    return " ".join(inspect.cleandoc(kind.__dict__.get("__doc__") or "").split())


class Reference:
    def __init__(self) -> None:
        self.shapes: list[type] = [ChatsChanged]

    def spell(self, kind: Any) -> str:
        match kind:
            case kinds.Metadata():
                return self.spell(kind.type)
            case kinds.UnionType():
                return " or ".join(self.spell(each) for each in kind.types if each != kinds.NoneType())
            case kinds.LiteralType():
                return " or ".join(f'"{value}"' for value in kind.values)
            case kinds.ListType():
                return f"[{self.spell(kind.item_type)}]"
            case kinds.TupleType():
                return f"[{', '.join(map(self.spell, kind.item_types))}]"
            case kinds.StructType():
                if kind.cls not in (*self.shapes, Limits):
                    self.shapes.append(kind.cls)
                return str(kind.cls.__name__)
        return _PLAIN[type(kind)]

    def fields(self, struct: type, without: tuple[str, ...] = ()) -> str:
        shown = [field for field in kinds.type_info(struct).fields if field.name not in without]
        return "<br>".join(f"`{f.name}{'' if f.required else '?'}` {self.spell(f.type)}" for f in shown)

    def method(self, name: str, command: Any) -> list[str]:
        marks = ["Agent token."] * command.for_agents + ["Safe to repeat."] * command.repeatable
        result = self.spell(kinds.type_info(result_type(command)))
        return [f"`{name}`", self.fields(command), result, " ".join([summary(command), *marks])]

    def text(self) -> str:
        common = BaseEvent.__struct_fields__
        methods = [self.method(name, command) for name, command in METHODS.items()]
        tools = [[f"`{name}`", self.fields(tool), summary(tool)] for name, tool in TOOLS.items()]
        events = [
            [f"`{e.__struct_config__.tag}`", self.fields(e, common), summary(e)] for e in get_args(Event)
        ]
        # The list grows as its own fields name further shapes.
        shapes = [[shape.__name__, self.fields(shape), summary(shape)] for shape in self.shapes]
        errors = [[f"`{name}`", str(number), text] for name, (number, text) in ERRORS.items()]
        return "\n".join(
            [
                table("Methods", "Method, Params, Result, What it does", methods),
                table("Tools", "Tool, Args, What it does", tools),
                table("Events", "`type`, Fields, Meaning", events),
                table("Shapes", "Shape, Fields, Notes", sorted(shapes)),
                table("Errors", "`error.data.code`, `error.code`, Meaning", errors),
            ]
        )


def limits() -> str:
    def amount(name: str, value: float) -> str:
        unit, size = next(((u, s) for u, s in (("MiB", MIB), ("KiB", KIB)) if value % s == 0), ("", 1))
        return f"{value // size:,} {unit}" if "bytes" in name and unit else f"{value:,}"

    rows = [
        [f"`{field.name}`", amount(field.name, field.default), get_args(field.type)[1].description]
        for field in msgspec.structs.fields(Limits)
    ]
    return table("Limits", "Key, Default, What it bounds", rows)


def pages() -> dict[Path, str]:
    """Each page, as it should read."""
    folder, tails = Path(__file__).parent, {"protocol.md": Reference().text(), "configuration.md": limits()}
    heads = {name: (folder / name).read_text().partition(MARK)[0] for name in tails}
    return {folder / name: f"{heads[name]}{MARK}\n\n{tail}" for name, tail in tails.items()}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text)
