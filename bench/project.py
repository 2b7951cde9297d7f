"""A real project to work on: Django's source in git, with a front end's tools installed and ignored."""

import json
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

from bench.process import REPOSITORY
from bench.run import Run, expect

_DJANGO = "5.1.4"
_PACKAGES = {"vite": "7", "vitest": "3", "typescript": "5", "eslint": "9", "react": "19"}
_QUICK_FILES = 40
NPM_FLAGS = ("--no-audit", "--no-fund", "--ignore-scripts")


def copy_project(run: Run, scratch: Path) -> Path:
    """Put it at `scratch/project`, which `serve_in(scratch)` serves. A quick run's is tiny, and offline."""
    project = scratch / "project"
    if run.quick:
        (project / "django").mkdir(parents=True)
        for number in range(_QUICK_FILES):
            (project / "django" / f"module{number}.py").write_text(f"number = {number}\n")
        _install_and_commit(project, {})
    else:
        run.say("copying the project")
        shutil.copytree(_fetched(), project, symlinks=True)
        expect(not output_of(project, "git", "status", "--porcelain"), "the project is not clean")
    return project


def output_of(folder: Path, *command: str | Path) -> str:
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    expect(done.returncode == 0, f"{' '.join(map(str, command))} failed:\n{done.stderr[-2000:]}")
    return done.stdout


def _fetched() -> Path:
    kept, unfinished = REPOSITORY / "build" / "project", REPOSITORY / "build" / "project.new"
    if not kept.exists():
        expect(shutil.which("npm"), "the project has npm packages: install Node.js and npm first")
        shutil.rmtree(unfinished, ignore_errors=True)
        unfinished.mkdir(parents=True)
        download = ("pip", "download", "--no-deps", "--no-binary", "django", f"django=={_DJANGO}")
        output_of(unfinished, sys.executable, "-m", *download)
        with tarfile.open(next(unfinished.glob("*.tar.gz"))) as archive:
            archive.extractall(unfinished, filter="data")
        (source,) = (each for each in unfinished.iterdir() if each.is_dir())
        _install_and_commit(source, _PACKAGES)
        source.rename(kept)
        shutil.rmtree(unfinished)
    return kept


def _install_and_commit(project: Path, packages: dict[str, str]) -> None:
    (project / "package.json").write_text(json.dumps({"name": "project", "devDependencies": packages}))
    (project / ".gitignore").write_text("node_modules/\n__pycache__/\n")
    output_of(project, "npm", "install", *NPM_FLAGS)
    output_of(project, "git", "init", "-q")
    output_of(project, "git", "add", ".")
    author = ("-c", "user.name=bench", "-c", "user.email=bench@localhost")
    output_of(project, "git", *author, "-c", "gc.autoDetach=false", "commit", "-qm", "Start")
