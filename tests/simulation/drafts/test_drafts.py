"""The production actors and drafts under drawn schedules. `replay.py --drafts` explains a failure."""

import pytest

from tests.simulation.drafts.checkers import OWN
from tests.simulation.drafts.coverage import REQUIRED, reached
from tests.simulation.drafts.planted import PLANTED, STEPS
from tests.simulation.drafts.steps import aimed, from_seed
from tests.simulation.drafts.world import simulate_drafts
from tests.simulation.replay import violation_of


def test_the_promises_hold_for_schedules_that_reach_every_state():
    missing = set(REQUIRED)
    for seed in range(600):
        try:
            missing -= reached(simulate_drafts(from_seed(seed)))
        except AssertionError as violation:
            violation.add_note(f"python -m tests.simulation.replay --drafts {seed}")
            raise
        if seed >= 80 and not missing:
            break
    assert not missing


@pytest.mark.parametrize(
    "seed", [218, 6584], ids=["the disk fills during a delete", "an edit follows a rename"]
)
def test_schedules_that_once_failed(seed):
    simulate_drafts(from_seed(seed))


@pytest.mark.parametrize("bug", PLANTED)
def test_a_planted_bug_is_caught(bug):
    checker, planted = PLANTED[bug]
    violations = (violation_of(aimed(seed, *STEPS[bug]), simulate_drafts) for seed in range(300))
    with planted:
        assert any(violation and checker in violation.broken for violation in violations)


def test_every_checker_has_a_planted_bug():
    assert {checker for checker, _ in PLANTED.values()} == set(OWN)
