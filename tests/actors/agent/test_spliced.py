import base64
import json
import random

from hypothesis import given
from hypothesis import strategies as st

from stagedoor.actors.agent.models.spliced import PIECE_BYTES, Base64, splice

SIZES = st.sampled_from([0, 1, 2, 3, PIECE_BYTES // 4 * 3, PIECE_BYTES, 2 * PIECE_BYTES + 1])


@given(st.lists(st.tuples(st.text('a\0"\\é'), SIZES), max_size=4))
def test_the_pieces_are_small_and_make_up_the_json(parts):
    parts = [(text, random.Random(size).randbytes(size)) for text, size in parts]
    spliced = splice([[text + "x" * len(data), Base64(data, text)] for text, data in parts], b"\n")
    pieces = list(spliced.pieces())
    whole = b"".join(pieces)
    expected = [[text + "x" * len(data), text + base64.b64encode(data).decode()] for text, data in parts]
    assert json.loads(whole) == expected
    assert whole.endswith(b"\n") and len(whole) == spliced.size
    assert all(0 < len(piece) <= PIECE_BYTES for piece in pieces)
