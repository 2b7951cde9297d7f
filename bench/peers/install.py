"""The peers at pinned versions, under build/."""

import json
import shutil
import subprocess
from pathlib import Path

from bench.process import REPOSITORY

VERSIONS = {"opencode-ai": "1.19.5", "@openai/codex": "0.177.3"}
_FOLDER = REPOSITORY / "build" / "peers"


def program(name: str) -> Path:
    return _FOLDER / "node_modules" / ".bin" / name


def installed() -> bool:
    manifests = {_FOLDER / "node_modules" / name / "package.json": pin for name, pin in VERSIONS.items()}
    return all(
        path.exists() and json.loads(path.read_text())["version"] == pin for path, pin in manifests.items()
    )


def install() -> None:
    if installed():
        return
    if not shutil.which("npm"):
        raise SystemExit("The peers are npm packages: install Node.js and npm first.")
    _FOLDER.mkdir(parents=True, exist_ok=True)
    packages = [f"{name}@{version}" for name, version in VERSIONS.items()]
    if subprocess.run(
        ["npm", "install", "--prefix", _FOLDER, "--no-audit", "--no-fund", *packages]
    ).returncode:
        raise SystemExit("npm could not install the peers.")
