"""What every command has."""

from typing import ClassVar, Generic, TypeVar, get_args

from msgspec import Struct

from stagedoor.protocol.shapes import Shape

R = TypeVar("R")


class Command(Struct, Generic[R], kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """The params of a method whose result is `R`.

    Unknown params are refused: a misspelt `hunks` would otherwise accept a whole change.
    """

    method: ClassVar[str]
    for_agents: ClassVar[bool] = False  # the agent token may call it
    urgent: ClassVar[bool] = False  # an answer or a cancel: waiting work never keeps it out
    repeatable: ClassVar[bool] = False  # sending it twice does what sending it once does


class ChatCommand(Command[R], kw_only=True):
    chat: str


class Done(Shape):
    """An empty result."""


def result_type(command: type[Command[R]]) -> type[R]:
    result: type[R] = get_args(command.__dict__["__orig_bases__"][0])[0]
    return result
