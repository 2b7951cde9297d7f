import json

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import UNSET

from stagedoor.protocol.codec import decode_call, encode_error
from stagedoor.protocol.commands import METHODS
from stagedoor.protocol.commands.base import Command
from stagedoor.protocol.errors import RpcError

any_text = st.text(st.characters(), max_size=12)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | any_text,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(any_text, inner, max_size=3),
    max_leaves=8,
)
fields = st.sampled_from(sorted({name for kind in METHODS.values() for name in kind.__struct_fields__}))
requests = st.fixed_dictionaries(
    {"jsonrpc": st.just("2.0"), "method": st.sampled_from(sorted(METHODS)) | values},
    optional={"id": values, "params": st.dictionaries(fields, values, max_size=4) | values},
)


def assert_answerable(frame):
    call = decode_call(frame)
    if isinstance(call.command, RpcError):
        binary = isinstance(frame, bytes)
        answer = encode_error(None if call.id is UNSET else call.id, call.command, binary)
        decoded = msgspec.msgpack.decode(answer) if binary else json.loads(answer)
        assert decoded["error"]["data"]["code"] == call.command.code
    else:
        assert isinstance(call.command, Command)
        msgspec.json.encode(call.command)  # raises on a lone surrogate


@given(st.binary() | st.text())
def test_any_frame_gives_a_command_or_an_error_that_can_be_sent(frame):
    assert_answerable(frame)


@given(requests)
def test_any_request_does_too(request):
    assert_answerable(json.dumps(request))


@given(st.data())
def test_a_damaged_binary_request_does_too(data):
    params = {"chat": "c", "op": "o", "tool": "t", "args": {"path": "é", "edits": [{"a": 1.5}]}}
    frame = bytearray(
        msgspec.msgpack.encode({"jsonrpc": "2.0", "id": 1, "method": "tool.call", "params": params})
    )
    for _ in range(data.draw(st.integers(1, 3))):
        frame[data.draw(st.integers(0, len(frame) - 1))] = data.draw(st.integers(0, 255))
    assert_answerable(bytes(frame))


@given(st.text(), st.lists(st.integers(0, 2**31)))
def test_both_encodings_give_the_same_command(note, hunks):
    params = {"chat": "c", "id": "p", "action": "accept", "hunks": hunks, "note": note}
    request = {"jsonrpc": "2.0", "id": 7, "method": "pending.resolve", "params": params}
    call = decode_call(json.dumps(request))
    assert call == decode_call(msgspec.msgpack.encode(request))
    assert (call.id, call.command.note, call.command.hunks) == (7, note, hunks)


@pytest.mark.parametrize(
    ("frame", "id", "number"),
    [
        ("{", None, -32700),
        ("[" * 100_000, None, -32700),
        (b"\xc1", None, -32700),
        ("[]", None, -32600),
        ('{"id": 4, "method": "chat.list"}', 4, -32600),
        ('{"jsonrpc": "2.0", "id": 4, "method": "nope"}', 4, -32601),
        ('{"jsonrpc": "2.0", "id": "a", "method": "chat.watch", "params": ["c"]}', "a", -32602),
        (
            '{"jsonrpc": "2.0", "id": 4, "method": "chat.watch", "params": {"chat": "c", "afer": 1}}',
            4,
            -32602,
        ),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_standard_error_numbers(frame, id, number):
    call = decode_call(frame)
    assert (call.id, call.command.number) == (id, number)


def test_a_lone_surrogate_is_replaced():
    frame = r'{"jsonrpc": "2.0", "id": 1, "method": "chat.create", "params": {"title": "a\ud800b"}}'
    assert decode_call(frame).command.title == "a\ufffdb"
