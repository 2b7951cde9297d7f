"""`make soak`: the simulation on all cores, then real races, kills and walks beside the fuzzers."""

import argparse
import os
import re
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from tests.simulation.coverage import REQUIRED, reached
from tests.simulation.drafts import coverage as draft_coverage
from tests.simulation.drafts import steps as draft_steps
from tests.simulation.drafts.world import simulate_drafts
from tests.simulation.schedule import from_seed
from tests.simulation.world import Violation, simulate

_CHUNK_SCHEDULES = 250
_REAL_TESTS = {
    "SOAK_RACES": ["tests/end_to_end/test_races.py"],
    "SOAK_KILLS": ["tests/end_to_end/test_kills.py", "tests/end_to_end/test_draft_kills.py"],
    "SOAK_WALKS": ["tests/end_to_end/drafts/test_walks.py"],
}


def run_chunk(drafts, seeds):
    states, failures = Counter(), {}
    for seed in seeds:
        try:
            if drafts:
                states.update(draft_coverage.reached(simulate_drafts(draft_steps.from_seed(seed))))
            else:
                states.update(reached(simulate(from_seed(seed))))
        except Violation as violation:
            failures[seed] = str(violation)
    return len(seeds), states, failures


def soak_simulation(seeds, *, drafts):
    if not seeds:
        return True
    began, done, failed, states = time.monotonic(), 0, 0, Counter()
    chunks = [seeds[at : at + _CHUNK_SCHEDULES] for at in range(0, len(seeds), _CHUNK_SCHEDULES)]
    with ProcessPoolExecutor() as pool:
        for count, chunk_states, failures in pool.map(partial(run_chunk, drafts), chunks):
            done, failed = done + count, failed + len(failures)
            states += chunk_states
            for seed, complaint in failures.items():
                replay = f"python -m tests.simulation.replay{' --drafts' * drafts} {seed}"
                print(f"FAILED: {replay}\n{complaint}", flush=True)
            if done % (10 * _CHUNK_SCHEDULES) == 0:
                print(f"{done:,} schedules, {failed} failed", flush=True)
    print("Schedules that reached each state:")
    for state in draft_coverage.REQUIRED if drafts else REQUIRED:
        print(f"{states[state]:9,}  {state}")
    print(
        f"{done:,} schedules{' with drafts' * drafts} in {time.monotonic() - began:.0f} s, {failed} failed",
        flush=True,
    )
    return not failed


def soak_process(races, kills, walks):
    counts = {
        name: str(count) for name, count in zip(_REAL_TESTS, (races, kills, walks), strict=True) if count
    }
    if not counts:
        return True
    tests = [path for name in counts for path in _REAL_TESTS[name]]
    command = [sys.executable, "-m", "pytest", "-q", "--timeout=0", "-rP", *tests]
    result = subprocess.run(command, env=os.environ | counts, stdout=subprocess.PIPE, text=True)
    tallies = [line for line in result.stdout.splitlines() if re.search(" races;| kills,| walks,", line)]
    print(result.stdout if result.returncode else "\n".join(tallies))
    return result.returncode == 0


def main():
    parser = argparse.ArgumentParser(description=__doc__, epilog="A count of 0 leaves its part out.")
    parser.add_argument("--schedules", type=int, default=100_000)
    parser.add_argument("--draft-schedules", type=int, default=10_000)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--races", type=int, default=1000)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--walks", type=int, default=200, help="for each kind of view and of review")
    parser.add_argument("--fuzz-seconds", type=int, default=180, help="for each parser")
    options = parser.parse_args()
    first = options.first_seed
    simulated = soak_simulation(range(first, first + options.schedules), drafts=False)
    simulated &= soak_simulation(range(first, first + options.draft_schedules), drafts=True)
    # Each of these two keeps about one core busy.
    with subprocess.Popen([sys.executable, "-m", "tests.fuzz", f"--seconds={options.fuzz_seconds}"]) as fuzz:
        real = soak_process(options.races, options.kills, options.walks)
    return 0 if simulated and real and fuzz.returncode == 0 else 1


if __name__ == "__main__":
    sys.exit(main())
