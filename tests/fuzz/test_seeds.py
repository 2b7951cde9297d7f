"""The fuzzers' targets, on their seeds and on seeded damage to them. `make soak` runs the fuzzers."""

import random

import pytest

from tests.fuzz.targets import SEEDS


@pytest.mark.parametrize("target", SEEDS, ids=lambda target: target.__name__)
def test_seeds_whole_and_damaged(target):
    chance = random.Random(0)
    for seed in SEEDS[target]:
        target(seed)
        for _ in range(20):
            at = chance.randrange(len(seed))
            target(seed[:at] + chance.randbytes(chance.randrange(3)) + seed[at + chance.randrange(3) :])
