"""A project on exFAT, which ignores letter case, mounted in a namespace of the test's own."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.end_to_end.drafts.project import Project
from tests.support.exfat import with_exfat

DISK = os.environ.get("DISK_THAT_IGNORES_CASE")


async def renames(serve, disk):
    for draft in (False, True):
        project = Project(disk / str(draft))
        project.root.mkdir()
        project.person("mkdir Src; echo r >Readme.md; echo s >Src/s")
        project.server = serve('[view]\nkind = "copy"\n', roots=[project.root])
        async with project.chat(draft=draft) as chat:
            outcome = await chat.run("mv Readme.md t; mv t README.md; mv Src t; mv t src")
            assert draft or len(outcome.get("changes", [])) >= 2, outcome["text"]
            if draft:
                assert await chat.kinds() == {"README.md": "rename", "src/s": "rename"}
                await chat.accept()
            assert await chat.says("ls; cat README.md src/s") == "README.md\nsrc\nr\ns\n"
            assert await chat.files() == {}
        assert project.person("ls; cat README.md src/s") == "README.md\nsrc\nr\ns\n"


async def test_a_rename_of_the_letter_case_alone_lands(serve, root, request):
    if DISK:
        return await renames(serve, Path(DISK))
    again = [sys.executable, "-m", "pytest", "-q", f"--basetemp={root}.tmp", request.node.nodeid]
    env = {**os.environ, "DISK_THAT_IGNORES_CASE": str(root)}
    done = subprocess.run(
        [*with_exfat(root), *again], env=env, cwd=request.config.rootpath, capture_output=True, text=True
    )
    if " passed" not in done.stdout and " failed" not in done.stdout:
        pytest.skip(f"exFAT cannot be mounted here: {done.stderr}")
    assert done.returncode == 0, done.stdout
