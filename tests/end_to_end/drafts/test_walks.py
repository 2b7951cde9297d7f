"""Random work on the real kernel. `SOAK_WALKS=N` runs N seeds of each kind, from `SOAK_FIRST_SEED` on."""

import os
import shutil

import pytest
import trio

from tests.end_to_end.drafts.walk import Walk
from tests.support.wire import Refused

FIRST = int(os.environ.get("SOAK_FIRST_SEED", 0))
SEEDS = range(FIRST, FIRST + int(os.environ.get("SOAK_WALKS", 2)))
STEPS = 12

# Each is run as the server starts, with the complaint that must follow, and a seed that shows it.
PLANTED = {
    "an edit during a command is overlooked": (
        "from stagedoor.actors.draft.baseline import Baseline\nBaseline.is_overtaken = lambda *args: False\n",
        "never saw it",
        12,
    ),
    "a deleted file is overlooked": (
        "from stagedoor.actors.draft.edits import Edits\n"
        "note = Edits.note\n"
        "Edits.note = lambda self, scan, writers: scan.deleted.clear() or note(self, scan, writers)\n",
        "oracle",
        2,
    ),
}


async def failures(server, folder, seeds, *, draft):
    for seed in seeds:
        async with server.connect() as wire:
            walk, failure = Walk(wire, folder / f"walk-{seed}", seed, draft=draft), None
            try:
                await walk.run(server.state, STEPS)
                shutil.rmtree(folder / f"walk-{seed}")
            except (AssertionError, Refused, trio.TooSlowError) as error:
                failure = "\n".join([f"seed {seed}: {error!r}", *walk.steps])
        if failure:
            yield failure


@pytest.mark.parametrize("draft", [True, False])
async def test_accepting_all_gives_the_oracles_tree_and_no_line_is_lost_unseen(project, tmp_path, draft):
    found = [each async for each in failures(project.server, tmp_path, SEEDS, draft=draft)]
    print(f"{len(SEEDS)} walks, {len(found)} failed", *found, sep="\n\n")
    assert not found


@pytest.mark.parametrize("kind", ["overlay"])
@pytest.mark.parametrize("bug", PLANTED)
async def test_a_planted_bug_is_found(project, serve, tmp_path, bug):
    patch, complaint, seed = PLANTED[bug]
    (tmp_path / "sitecustomize.py").write_text(patch)
    server = serve('[view]\nkind = "overlay"\n', env={"PYTHONPATH": str(tmp_path)})
    (found,) = [each async for each in failures(server, tmp_path, [seed], draft=True)]
    assert complaint in found.partition("\n")[0]
