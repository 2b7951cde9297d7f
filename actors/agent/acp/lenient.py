"""Reading a message as the protocol's schema says: a bad field has its default, and a bad item is skipped."""

from contextlib import suppress
from types import NoneType, UnionType
from typing import Any, TypeVar, Union, cast, get_args, get_origin

import msgspec

from stagedoor.actors.agent.acp.schema import Exact, Shape

R = TypeVar("R")


def read(value: Any, kind: type[R]) -> R:
    """Raises `msgspec.ValidationError` for a required field, and for any field of an `Exact` shape."""
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError:
        if (mended := _mend(value, kind)) is None:
            raise
        return cast(R, mended)


def if_sound(value: Any, kind: type[R]) -> R | None:
    """For what is not worth a failed turn."""
    try:
        return read(value, kind)
    except msgspec.ValidationError:
        return None


def _mend(value: Any, kind: Any) -> object:
    origin, inner = get_origin(kind), [each for each in get_args(kind) if each is not NoneType]
    if origin in (Union, UnionType) and len(inner) == 1:
        return _mend(value, inner[0])
    if origin is list and isinstance(value, list):
        return [item for each in value if (item := if_sound(each, inner[0])) is not None]
    is_shape = origin is None and isinstance(kind, type) and issubclass(kind, Shape)
    if not is_shape or issubclass(kind, Exact) or not isinstance(value, dict):
        return None
    fields = {}
    for field in msgspec.structs.fields(kind):
        with suppress(KeyError, msgspec.ValidationError):
            fields[field.name] = read(value[field.encode_name], field.type)
        if field.required and field.name not in fields:
            return None
    return kind(**fields)
