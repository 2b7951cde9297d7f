"""`python -m tests.simulation.replay [--drafts] SEED`: shrink a failing schedule, and tell its story."""

import argparse
import sys

from tests.simulation.drafts import steps as draft_steps
from tests.simulation.drafts.world import simulate_drafts
from tests.simulation.schedule import from_seed, shrink
from tests.simulation.world import Violation, simulate


def violation_of(schedule, run=simulate):
    try:
        run(schedule)
    except Violation as violation:
        return violation
    return None


def smallest(schedule, checker, run=simulate):
    """The fewest steps that still break the same checker."""
    return shrink(schedule, lambda shorter: (found := violation_of(shorter, run)) and checker in found.broken)


def story(record):
    notes = [(record.when(event), event) for events in record.events.values() for event in events]
    notes += [(call.sent_tick, (call.method, call.params, call.error)) for call in record.calls]
    notes += [(landing.tick, landing) for landing in record.landings]
    notes += [(tick, f"{actor} crashed: {error!r}") for tick, actor, error in record.crashes]
    notes += [(verdict.tick, verdict) for verdict in record.verdicts]
    return [str(note) for _, note in sorted(notes + record.faults, key=lambda pair: pair[0])]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seed", type=int)
    parser.add_argument("--drafts", action="store_true")
    options = parser.parse_args()
    draw, run = (draft_steps.from_seed, simulate_drafts) if options.drafts else (from_seed, simulate)
    if (violation := violation_of(schedule := draw(options.seed), run)) is None:
        print(f"schedule {options.seed} passes")
        return 0
    shorter = smallest(schedule, next(iter(violation.broken)), run)
    if again := violation_of(shorter, run):  # with drafts, the files' real times play a part
        schedule, violation = shorter, again
    print(*story(violation.record), "", schedule, "", violation, sep="\n")
    return 1


if __name__ == "__main__":
    sys.exit(main())
