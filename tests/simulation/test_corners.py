"""Orders of events that drawn schedules seldom reach, each under many task orders."""

import pytest

from tests.simulation.schedule import Schedule, Step, from_seed
from tests.simulation.world import simulate

STAGE = Step("stage", 0, 1, 0.2)
CORNERS = {
    "a UI leaves a chat while its replay holds back news for the inbox": [
        Step("read", 0, 0, 0.2),
        Step("stall", 0, 5, 0),
        Step("open_chat", 0, 1, 0.2),
        STAGE,
        Step("open_chat", 0, 0, 0.2),
    ],
    "the server is killed once a disk that hung past a write's timeout is back": [
        STAGE,
        Step("hang", 0, 0, 0),
        Step("answer", 0, 0, 3.0),
        Step("kill_in_write", 0, 1, 12.0),
    ],
    "memory is full of chats at work when one that kept crashing is tried again": [
        *[Step("new_chat", 0, 0, 0.2)] * 4,
        Step("journal_error", 0, 17, 0),
        Step("stage", 0, 1, 3.0),
        *[Step("read", 2, 0, 0.2)] * 2,
        *[Step("stage", 2 * chat, 1, 0.2) for chat in range(2, 6)],
    ],
    **{
        f"the journal fails in transaction {number} of a delete": [
            STAGE,
            Step("journal_error", 0, number, 0),
            Step("delete_chat", 0, 0, 0.2),
        ]
        for number in range(4)
    },
}


@pytest.mark.parametrize("corner", CORNERS)
def test_the_invariants_hold_in_a_corner(corner):
    for seed in range(5):
        simulate(Schedule(seed, CORNERS[corner]))


@pytest.mark.parametrize(
    "seed",
    [
        pytest.param(12281, id="a child chat cannot be woken to be deleted"),
        pytest.param(13923, id="a mode change reaches a child chat before its creation"),
        pytest.param(36454, id="a resent message looks for its receipt as its chat is erased"),
        pytest.param(75770, id="a commit fails just before its chat is erased"),
    ],
)
def test_the_invariants_hold_for_a_rare_seed(seed):
    simulate(from_seed(seed))
