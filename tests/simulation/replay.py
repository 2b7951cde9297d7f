"""`python -m tests.simulation.replay SEED`: run a schedule; if it fails, shrink it and tell its story."""

import sys

from tests.simulation.schedule import from_seed, shrink
from tests.simulation.world import Violation, simulate


def violation_of(schedule):
    try:
        simulate(schedule)
    except Violation as violation:
        return violation
    return None


def smallest(schedule, checker):
    """The fewest steps that still break the same checker."""
    return shrink(schedule, lambda shorter: (found := violation_of(shorter)) and checker in found.broken)


def story(record):
    notes = [(record.when(event), event) for events in record.events.values() for event in events]
    notes += [(call.sent_tick, (call.method, call.params, call.error)) for call in record.calls]
    notes += [(landing.tick, landing) for landing in record.landings]
    notes += [(tick, f"{actor} crashed: {error!r}") for tick, actor, error in record.crashes]
    return [str(note) for _, note in sorted(notes + record.faults, key=lambda pair: pair[0])]


def main(seed):
    if (violation := violation_of(from_seed(seed))) is None:
        print(f"schedule {seed} passes")
        return 0
    schedule = smallest(from_seed(seed), next(iter(violation.broken)))
    violation = violation_of(schedule)
    print(*story(violation.record), "", schedule, "", violation, sep="\n")
    return 1


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1])))
