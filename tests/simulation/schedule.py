"""Schedules: plain data that fixes a whole run."""

import random
from typing import NamedTuple

from hypothesis import strategies as st

# The kinds of step, with their weights. Each is a method of `Steps`.
WORK = {"stage": 10, "answer": 8, "merge": 3, "cancel": 3, "outside_edit": 3, "read": 2, "undo": 2}
FEATURES = [
    {"command": 5, "job": 1, "use_job": 1},
    {"send": 7, "change_queue": 2},
    {"answer_all": 1, "cancel_all": 1, "set_mode": 1, "repeat": 2, "look": 2},
    {"disconnect": 1, "reconnect": 2, "stall": 2, "open_chat": 4},
    {"new_chat": 1, "delete_chat": 1},
    {"disk_error": 1, "hang": 1},
    {"journal_error": 1, "crash_actor": 1, "crash_in_write": 1, "crash_in_commit": 2},
    {"kill": 1, "kill_in_write": 1, "kill_in_commit": 1, "edit_and_kill": 1},
    {"shut_down": 1},
]
# After a step: so many turns of the scheduler, or, for a float, so many virtual seconds.
GAPS = [0.2, 0.2, 0.2, 0, 0, 1, 2, 4, 7, 11, 16, 0.002, 0.01, 3.0, 12.0]
MAX_STEPS = 40
MAX_CHOICE = 719


class Step(NamedTuple):
    kind: str
    who: int  # picks the client, and the chat or other target
    how: int  # picks the variant
    gap: float


class Schedule(NamedTuple):
    seed: int  # of the task order and the delays
    steps: list[Step]


def from_seed(seed):
    """Each schedule has only some of the features, since all at once would crowd each other out."""
    rng = random.Random(seed)
    weights = dict(WORK) if rng.random() < 0.7 else {"answer": 4, "cancel": 1}
    for feature in FEATURES:
        if rng.random() < 0.45:
            scale = rng.choice((1, 1, 2))
            weights |= {kind: weight * scale for kind, weight in feature.items()}
    if not weights.keys() & {"stage", "command"}:
        weights |= FEATURES[1]
    return draw(seed, rng, weights)


def draw(seed, rng, weights):
    kinds = rng.choices(list(weights), list(weights.values()), k=rng.randint(8, MAX_STEPS))
    steps = [
        Step(kind, rng.randint(0, MAX_CHOICE), rng.randint(0, MAX_CHOICE), rng.choice(GAPS)) for kind in kinds
    ]
    return Schedule(seed, steps)


def schedules():
    kinds = [kind for group in (WORK, *FEATURES) for kind, weight in group.items() for _ in range(weight)]
    choice = st.integers(0, MAX_CHOICE)
    step = st.builds(Step, st.sampled_from(kinds), choice, choice, st.sampled_from(GAPS))
    steps = st.lists(step, max_size=MAX_STEPS) | st.lists(step, min_size=20, max_size=MAX_STEPS)
    return st.builds(Schedule, st.integers(0, 2**32), steps)


def shrink(schedule, fails):
    """Drop steps for as long as the schedule still fails."""
    while True:
        before = schedule
        for index in reversed(range(len(schedule.steps))):
            shorter = schedule._replace(steps=schedule.steps[:index] + schedule.steps[index + 1 :])
            if fails(shorter):
                schedule = shorter
        if schedule is before:
            return schedule
