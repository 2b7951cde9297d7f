import threading

import pytest
import trio
from trio.testing import wait_all_tasks_blocked

from stagedoor.runtime.offload import Threads


async def test_work_runs_elsewhere_and_gives_its_result_or_its_error():
    threads = Threads(1)
    with pytest.raises(ZeroDivisionError):
        await threads(lambda: 1 / 0)
    assert await threads(threading.get_ident) != threading.get_ident()


async def test_cancelled_work_does_not_start():
    done = []
    with trio.CancelScope() as scope:
        scope.cancel()
        await Threads(1)(lambda: done.append(1))
    assert scope.cancelled_caught and not done


@pytest.mark.parametrize("abandon", [False, True])
async def test_a_cancel_waits_for_work_or_abandons_it_and_its_thread_stays_taken(abandon):
    threads, release, story = Threads(1), threading.Event(), []

    async def hold(task_status):
        with trio.CancelScope() as scope:
            task_status.started(scope)
            story.append(await threads(lambda: release.wait(60) and "finished", abandon=abandon))
        if scope.cancelled_caught:
            story.append("abandoned")

    async def follow():
        story.append(await threads(lambda: "second"))

    async with trio.open_nursery() as nursery:
        scope = await nursery.start(hold)
        await wait_all_tasks_blocked()
        scope.cancel()
        nursery.start_soon(follow)
        await wait_all_tasks_blocked()
        assert story == (["abandoned"] if abandon else [])
        release.set()
    assert story == ["abandoned" if abandon else "finished", "second"]
