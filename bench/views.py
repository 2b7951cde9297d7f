"""The time that a view adds to a command, from open to close: `python bench/views.py [FILES]`."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import trio

from stagedoor.actors.draft.choose import open_views
from stagedoor.actors.draft.config import ViewSection
from stagedoor.protocol.limits import Limits
from stagedoor.runtime.sandbox.processes import Launch

ROUNDS = {"overlay": 30, "copy": 5}
SCRIPTS = {"no change": "true", "one edit": "echo x >>0/0.txt", "ignored output": "echo x >>run.log"}


def make_project(root: Path, files: int) -> None:
    for number in range(files):
        folder = root / str(number // 100)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{number}.txt").write_text("line\n" * 200)
    (root / ".gitignore").write_text("*.log\n")
    subprocess.run("git init -q && git add .", shell=True, cwd=root, check=True)


def run(launch: Launch) -> None:
    subprocess.run(launch.argv, cwd=launch.cwd, env=launch.env, check=True)


async def measure(kind: str, root: str, layers: str) -> None:
    views = await open_views(ViewSection(kind=kind), layers, [], Limits())

    async def added_milliseconds(script: str) -> float:
        launch = Launch(["sh", "-c", script], root, dict(os.environ))
        start = time.perf_counter()
        view = await views.open("chat", root, network=False)
        run(view.launch(launch))
        for path in (await view.collect()).paths:
            await view.change(path)
        await view.close(keep=True)
        middle = time.perf_counter()
        run(Launch(["sh", "-c", "true"], root, launch.env))
        return ((middle - start) - (time.perf_counter() - middle)) * 1000

    print(f"{kind}, first command: {await added_milliseconds('true'):.0f} ms")
    for name, script in SCRIPTS.items():
        times = [await added_milliseconds(script) for _ in range(ROUNDS[kind])]
        print(f"{kind}, {name}: median {statistics.median(times):.0f} ms, least {min(times):.0f} ms")
    await views.forget("chat")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder, "project").resolve()
        make_project(root, int(sys.argv[1]) if sys.argv[1:] else 20_000)
        for kind in ROUNDS:
            trio.run(measure, kind, str(root), f"{folder}/layers")
    print(f"load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")


if __name__ == "__main__":
    main()
