"""JSON-RPC 2.0 frames as the server reads and writes them: text is JSON, and binary is MessagePack."""

import json
from collections.abc import Sequence
from functools import cache
from typing import Any, Literal

import msgspec
from msgspec import UNSET, Raw, Struct, UnsetType, defstruct, structs

from stagedoor.protocol.commands import METHODS
from stagedoor.protocol.commands.base import Command
from stagedoor.protocol.commands.operations import ToolCall
from stagedoor.protocol.errors import RpcError
from stagedoor.protocol.events import Event
from stagedoor.protocol.frame_size import excess
from stagedoor.protocol.limits import Limits
from stagedoor.protocol.text import clean, shorten
from stagedoor.protocol.tools import Edit

CallId = int | float | str | None
_ID_PARAMS = ("chat", "op", "id", "job")
_MAX_ERROR_CHARS = 2000
_DEFAULT_LIMITS = Limits()
_UNDECODABLE = (ValueError, TypeError, OverflowError, RecursionError, msgspec.DecodeError)

_to_json = msgspec.json.Encoder().encode
_to_msgpack = msgspec.msgpack.Encoder().encode


class Call(Struct):
    """A decoded frame. With no `id` it is a notification, which gets no answer."""

    id: CallId | UnsetType
    command: Command[Any] | RpcError


class _Envelope(Struct):
    jsonrpc: Literal["2.0"]
    method: str
    id: CallId | UnsetType = UNSET
    params: Raw = Raw()


def decode_call(frame: str | bytes, limits: Limits = _DEFAULT_LIMITS) -> Call:
    """A frame that is wrong gives a call whose command is the error to send."""
    binary = isinstance(frame, bytes)
    data = frame if isinstance(frame, bytes) else frame.encode(errors="surrogatepass")
    too_much = excess(data, binary, limits)
    try:
        envelope = _decoder(_Envelope, binary).decode(data)
    except _UNDECODABLE as error:
        return (
            Call(None, RpcError("too_large", too_much)) if too_much else _decode_broken(frame, error, limits)
        )
    try:
        if too_much:
            return Call(envelope.id, _cut_edits(envelope, binary, limits) or RpcError("too_large", too_much))
        return Call(envelope.id, _decode_command(envelope, binary))
    except RpcError as error:
        return Call(envelope.id, error)


def _cut_edits(envelope: _Envelope, binary: bool, limits: Limits) -> Command[Any] | None:
    """An `edit_file` with too many edits, cut to one too many: the tool still refuses it, in an outcome."""
    count = limits.edits_per_call + 1
    if (
        envelope.method != ToolCall.method
        or count > limits.frame_values
        or len(envelope.params) > limits.frame_bytes
    ):
        return None
    try:
        params = _decoder(_edit_call(count), binary).decode(envelope.params)
    except _UNDECODABLE:
        return None
    return _decode_command(structs.replace(envelope, params=Raw(_encode(params, binary))), binary)


@cache
def _edit_call(count: int) -> type:
    """The params of an `edit_file` with at least `count` edits. Decoding skips the rest."""
    edits = defstruct("Edits", [(f"edit{number}", Edit) for number in range(count)], array_like=True)
    args = defstruct("Args", [("path", str), ("edits", edits)], forbid_unknown_fields=True)
    fields: list[Any] = [("chat", str), ("op", str), ("tool", Literal["edit_file"]), ("args", args)]
    return defstruct("Params", fields, forbid_unknown_fields=True)


def _decode_command(envelope: _Envelope, binary: bool) -> Command[Any]:
    kind = METHODS.get(envelope.method)
    if kind is None:
        raise RpcError.unknown("method", envelope.method)
    params: Raw | bytes = envelope.params
    if len(params) <= 4 and bytes(params) in (b"", b"null", b"\xc0"):
        params = b"\x80" if binary else b"{}"
    try:
        command: Command[Any] = _decoder(kind, binary).decode(params)
    except _UNDECODABLE as error:
        raise RpcError("invalid_params", f"{envelope.method}: {error}") from None
    for name in _ID_PARAMS:
        value = getattr(command, name, None)
        if value is not None and not value.strip():
            raise RpcError("blank_id", f"{envelope.method}: `{name}` is blank")
    return command


def _decode_broken(frame: str | bytes, cause: Exception, limits: Limits) -> Call:
    """Tell bad syntax from a bad request, and rescue JSON whose only fault is a lone surrogate."""
    try:
        if isinstance(frame, bytes):
            # As `Raw` first, or room would be made for as many items as a few bytes claim.
            message = msgspec.msgpack.decode(bytes(msgspec.msgpack.decode(frame, type=Raw)))
        else:
            message = json.loads(frame, parse_constant=_refuse_constant)
            spelled = json.dumps(message, ensure_ascii=False)
            if (cleaned := clean(spelled)) != spelled:
                return decode_call(cleaned, limits)
    except _UNDECODABLE:
        encoding = "MessagePack" if isinstance(frame, bytes) else "JSON"
        return Call(None, RpcError("parse_error", f"the frame is not {encoding}: {cause}"))
    call_id = message.get("id") if isinstance(message, dict) else None
    return Call(
        call_id if type(call_id) in (int, str) else None,
        RpcError("invalid_request", f"a frame must be one JSON-RPC 2.0 request: {cause}"),
    )


def _refuse_constant(name: str) -> float:
    raise ValueError(name)


@cache
def _decoder(kind: type, binary: bool) -> Any:
    return (msgspec.msgpack if binary else msgspec.json).Decoder(kind)


def encode_result(call_id: CallId, result: object, binary: bool) -> bytes:
    return _encode({"jsonrpc": "2.0", "id": call_id, "result": result}, binary)


def encode_error(call_id: CallId, error: RpcError, binary: bool) -> bytes:
    message = clean(shorten(error.message, _MAX_ERROR_CHARS))
    body = {"code": error.number, "message": message, "data": {"code": error.code}}
    return _encode({"jsonrpc": "2.0", "id": call_id, "error": body}, binary)


def encode_notification(method: str, params: object, binary: bool) -> bytes:
    return _encode({"jsonrpc": "2.0", "method": method, "params": params}, binary)


def _encode(message: object, binary: bool) -> bytes:
    return _to_msgpack(message) if binary else _to_json(message)


class EncodedEvent:
    """An event, encoded once for the journal and for all watchers."""

    __slots__ = ("_msgpack", "json", "seq")

    def __init__(self, seq: int, as_json: bytes) -> None:
        self.seq = seq
        self.json = as_json
        self._msgpack: bytes | None = None

    @classmethod
    def of(cls, event: Event) -> "EncodedEvent":
        return cls(event.seq, _to_json(event))

    @property
    def msgpack(self) -> bytes:
        if self._msgpack is None:
            self._msgpack = _to_msgpack(msgspec.json.decode(self.json))
        return self._msgpack


def encode_events(events: Sequence[EncodedEvent], binary: bool) -> bytes:
    bodies = [Raw(event.msgpack if binary else event.json) for event in events]
    return encode_notification("events", {"events": bodies}, binary)
