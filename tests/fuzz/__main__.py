"""Fuzz our parsers with atheris. An input that fails is left in build/fuzz; add it to `SEEDS` once mended."""

import argparse
import re
import subprocess
import sys
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["stagedoor", "h11", "wsproto"]):
    from tests.fuzz.targets import SEEDS

TARGETS = {target.__name__: target for target in SEEDS}
FOLDER = Path(__file__).parents[2] / "build" / "fuzz"


def fuzz(name, seconds):
    """Ends the process, as libFuzzer does."""
    corpus = FOLDER / name
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(SEEDS[TARGETS[name]]):
        (corpus / f"seed-{number}").write_bytes(seed)
    options = [f"-max_total_time={seconds}", "-timeout=20", f"-artifact_prefix={corpus}-", "-verbosity=0"]
    atheris.Setup([name, str(corpus), "-print_final_stats=1", *options], TARGETS[name])
    atheris.Fuzz()


def survives(name, seconds):
    command = [sys.executable, "-m", "tests.fuzz", f"--seconds={seconds}", name]
    run = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace")
    if run.returncode:
        print(run.stdout, flush=True)
        return False
    inputs = int(re.search(r"number_of_executed_units: (\d+)", run.stdout)[1])
    print(f"{name}: {inputs:,} inputs, no fault", flush=True)
    return True


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
    parser.add_argument("target", nargs="?", choices=TARGETS, help="default: each in turn")
    parser.add_argument("--seconds", type=int, default=180, help="for each target")
    args = parser.parse_args()
    if args.seconds <= 0:  # which libFuzzer would take for no limit
        return
    if args.target:
        fuzz(args.target, args.seconds)
    failed = [name for name in TARGETS if not survives(name, args.seconds)]
    sys.exit(f"Faults in: {', '.join(failed)}" if failed else 0)


main()
