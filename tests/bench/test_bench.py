import asyncio
import json
import subprocess
import sys
import time

import pytest

from bench.files import Files, content_of
from bench.load import accept_latencies
from bench.page import with_result
from bench.process import REPOSITORY
from bench.report import Result
from bench.rows import ROWS
from bench.run import Broken, Figure, percentile


@pytest.mark.timeout(300)
def test_a_quick_run_measures_everything_and_leaves_only_its_results(tmp_path):
    command = [sys.executable, "-m", "bench", "--quick", "--out", tmp_path / "out"]
    run = subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    assert "Staged and accepted writes" in run.stdout
    results = json.loads((tmp_path / "out" / "results.json").read_text())
    assert list(results) == list(ROWS) and all(result["figures"] for result in results.values())
    assert (tmp_path / "out" / "chart.png").read_bytes().startswith(b"\x89PNG")
    assert sorted(each.name for each in (tmp_path / "out").iterdir()) == ["chart.png", "results.json"]


@pytest.mark.parametrize(
    ("on_disk", "complaint"),
    [
        ({}, "did not land"),
        ({"file-0.py": "torn"}, "wrong content"),
        ({"file-0.py": content_of("file-0.py"), "file-1.py": ""}, "nobody accepted"),
        ({"file-0.py": content_of("file-0.py"), ".stagedoor-1.tmp": ""}, "nobody accepted"),
    ],
)
def test_a_wrong_disk_voids_the_figures(root, on_disk, complaint):
    files = Files(root)
    files.accepted.add(files.new_name())
    for name, text in on_disk.items():
        (root / name).write_text(text)
    with pytest.raises(Broken, match=complaint):
        files.check()


def test_a_stall_counts_against_every_accept_that_was_due_in_it():
    stalls = [0.4]

    class StallsOnce:
        async def stage(self):
            pass

        async def accept(self):
            time.sleep(stalls.pop() if stalls else 0)

    latencies = asyncio.run(accept_latencies([StallsOnce()], rate=100, seconds=0.2))
    assert len(latencies) == 20 and min(latencies) >= 100


def test_each_result_replaces_its_own_table_on_the_page_and_nothing_else():
    page = (REPOSITORY / "docs" / "performance.md").read_text()
    for name in ROWS:
        changed = with_result(page, name, Result.now(90, [Figure("A \\1 figure", 3, "ms", target=2)]))
        head = "| What | Figure, on a busy machine | Target | |\n|---|---|---|---|\n"
        before, table, after = changed.partition(f"{head}| A \\1 figure | 3 ms | ≤ 2 | **missed** |\n")
        assert table and page.startswith(before) and page.endswith(after)
        assert f"(`{name}`)" in before.rpartition("\n## ")[2]
        assert all(line.startswith("|") for line in page[len(before) : len(page) - len(after)].splitlines())


def test_percentiles_are_by_nearest_rank():
    assert [percentile(range(200, 0, -1), percent) for percent in (0, 50, 99, 100)] == [1, 100, 198, 200]
