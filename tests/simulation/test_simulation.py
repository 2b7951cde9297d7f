"""The production actors under drawn schedules. `replay.py` explains a failure."""

from collections import Counter

import pytest
from hypothesis import given, settings

from tests.simulation.checkers import CHECKERS
from tests.simulation.coverage import REQUIRED, reached
from tests.simulation.planted import PLANTED
from tests.simulation.replay import smallest, story, violation_of
from tests.simulation.schedule import from_seed, schedules
from tests.simulation.world import simulate

SEEDS = range(600)


@settings(max_examples=150)
@given(schedules())
def test_the_invariants_hold_under_hypothesis(schedule):
    simulate(schedule)


@pytest.mark.parametrize(
    "seed", [204322, 205389], ids=["a job tool quotes a doubt", "a child is woken early"]
)
def test_schedules_that_once_failed(seed):
    simulate(from_seed(seed))


def test_the_invariants_hold_for_schedules_that_reach_every_state():
    states = Counter()
    for seed in SEEDS:
        try:
            states.update(reached(simulate(from_seed(seed))))
        except AssertionError as violation:
            violation.add_note(f"python -m tests.simulation.replay {seed}")
            raise
    assert [state for state in REQUIRED if not states[state]] == []


def test_a_seed_replays_exactly():
    for seed in range(10):
        assert story(simulate(from_seed(seed))) == story(simulate(from_seed(seed)))


def first_catch(checker):
    for seed in SEEDS:
        if (violation := violation_of(from_seed(seed))) and checker in violation.broken:
            return from_seed(seed)
    return None


@pytest.mark.parametrize("bug", PLANTED)
def test_a_planted_bug_is_caught(bug):
    checker, planted = PLANTED[bug]
    with planted:
        schedule = first_catch(checker)
    assert schedule is not None
    assert violation_of(schedule) is None


def test_every_checker_has_a_planted_bug():
    assert {checker for checker, _ in PLANTED.values()} == set(CHECKERS)


def test_a_failure_shrinks():
    checker, planted = PLANTED["the_content_check_is_skipped"]
    with planted:
        whole = first_catch(checker)
        schedule = smallest(whole, checker)
        assert checker in violation_of(schedule).broken
    assert len(schedule.steps) < len(whole.steps)
