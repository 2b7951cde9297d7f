"""The fuzzers' targets, on their seeds and on seeded damage to them. `make soak` runs the fuzzers."""

import random
from functools import partial

import pytest
from trio.testing import memory_stream_pair

from stagedoor.runtime.sandbox.gate import attend
from stagedoor.runtime.sandbox.routes import Outbound
from tests.fuzz.targets import SEEDS, exchange


@pytest.mark.parametrize("target", SEEDS, ids=lambda target: target.__name__)
def test_seeds_whole_and_damaged(target):
    chance = random.Random(0)
    for seed in SEEDS[target]:
        target(seed)
        for _ in range(20):
            at = chance.randrange(len(seed))
            target(seed[:at] + chance.randbytes(chance.randrange(3)) + seed[at + chance.randrange(3) :])


def test_the_gate_blames_a_broken_body_on_its_client_and_not_on_the_host():
    async def reach_a_silent_host(host, scheme):
        return Outbound(memory_stream_pair()[0])

    request = b"PUT http://a.example HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n\r\nno size\r\n"
    assert exchange(partial(attend, reach_a_silent_host), request).startswith(b"HTTP/1.1 400 ")
