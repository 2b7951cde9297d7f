import msgspec
from hypothesis import given, settings
from hypothesis import strategies as st

from stagedoor.protocol.frame_size import excess
from stagedoor.protocol.limits import Limits

texts = st.text('a"\\[{,:é', max_size=40) | st.sampled_from(["," * 300, "[" * 70_000])
values = st.recursive(
    st.none()
    | st.integers(-(2**63), 2**63)
    | st.floats(allow_nan=False)
    | st.datetimes()
    | st.binary()
    | texts,
    lambda inner: st.lists(inner, max_size=20) | st.dictionaries(texts, inner, max_size=20),
)
extensions = st.builds(msgspec.msgpack.Ext, st.just(1), st.binary(max_size=20))


def count(value):
    inner = [*value, *value.values()] if isinstance(value, dict) else value if isinstance(value, list) else []
    return 1 + sum(map(count, inner))


@settings(max_examples=50)
@given(values, extensions)
def test_keys_and_values_are_counted_exactly_in_both_encodings(value, extension):
    for binary, whole in ((False, [value, [0] * 20]), (True, [extension, value, [0] * 20])):
        frame = (msgspec.msgpack if binary else msgspec.json).encode(whole)
        assert not excess(frame, binary, Limits(frame_values=count(whole)))
        assert "frame_values" in excess(frame, binary, Limits(frame_values=count(whole) - 1))
