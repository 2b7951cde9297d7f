"""Fuzz our parsers with atheris. An input that fails is left in build/fuzz; add it to `SEEDS` once mended."""

import argparse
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


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
    parser.add_argument("target", nargs="?", choices=TARGETS, help="default: each in turn")
    parser.add_argument("--seconds", type=int, default=180, help="for each target")
    args = parser.parse_args()
    if args.target:
        fuzz(args.target, args.seconds)
    command = [sys.executable, "-m", "tests.fuzz", f"--seconds={args.seconds}"]
    failed = [name for name in TARGETS if subprocess.run([*command, name]).returncode]
    sys.exit(f"Faults in: {', '.join(failed)}" if failed else 0)


main()
