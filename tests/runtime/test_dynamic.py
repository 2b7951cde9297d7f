import pytest
import trio

from stagedoor.runtime.actor import ActorDied
from stagedoor.runtime.dynamic import DynamicSupervisor
from stagedoor.runtime.supervisor import Policy, Task
from tests.runtime.test_actors import Parrot, ask, send


class SlowToStop(Parrot):
    async def stop(self):
        await trio.sleep(2)
        await super().stop()


class Parrots(DynamicSupervisor):
    def __init__(self, kind=Parrot, **policy):
        super().__init__("parrots", Policy(**policy), capacity=4)
        self.diary, self.dropped, self.kind = [], [], kind

    def add(self, key):
        return self.start(key, key, lambda mailbox: self.kind(mailbox, self.diary))

    def gave_up(self, key):
        self.dropped.append(key)


async def test_a_child_restarts_on_its_mailbox_and_gives_up_alone(nursery, autojump_clock):
    parrots = Parrots(max_restarts=1)
    early = parrots.add("early")
    await nursery.start(parrots.run)
    late, held = parrots.add("late"), send(early, "hold")
    await send(late, "crash").arrival()
    assert await ask(late, "back") == "back"
    await send(late, "crash").arrival()
    await late.wait_gone()
    assert (parrots.dropped, list(parrots.children)) == (["late"], ["early"])
    await ask(early, "release")
    assert await held.wait() == "released"


async def test_two_actors_of_one_key_never_live_at_once(nursery, autojump_clock):
    parrots = Parrots(SlowToStop)
    await nursery.start(parrots.run)
    last_word = send(parrots.add("a"), "bye")
    parrots.retire("a")
    assert await ask(parrots.add("a"), "hello") == "hello"
    assert await last_word.wait() == "bye"
    assert parrots.diary == [("start", "a", 0), ("stop", "a", 2), ("start", "a", 2)]


async def test_a_resting_child_is_retired_unless_it_owes_or_takes_that_back(nursery, autojump_clock):
    parrots = Parrots()
    await nursery.start(parrots.run)
    for key in ("idle", "owes", "woken"):
        await ask(parrots.add(key), "hello")
        parrots.rest(key, 5)
    send(parrots.children["owes"], "hold")
    parrots.rest("woken", None)
    await trio.sleep(4)
    assert len(parrots.children) == 3
    await trio.sleep(4)
    assert list(parrots.children) == ["owes", "woken"]
    assert not parrots.retire_longest_idle()


async def test_a_stop_waits_for_every_child_and_takes_no_more(nursery, autojump_clock):
    parrots = Parrots(SlowToStop)
    await nursery.start(parrots.run)
    words = [send(parrots.add(key), key) for key in "ab"]
    parrots.retire("a")
    await parrots.stop()
    assert [await word.wait() for word in words] == ["a", "b"]
    assert sorted(parrots.diary[2:]) == [("stop", "a", 2), ("stop", "b", 2)]
    with pytest.raises(ActorDied):
        await ask(parrots.add("c"), "anyone?")


async def test_a_task_is_restarted_and_finishes_before_it_is_cancelled(nursery, autojump_clock):
    diary = []

    class Flaky(Task):
        async def work(self):
            if not self.restarts:
                raise ValueError("boom")
            try:
                await trio.sleep_forever()
            finally:
                diary.append("cancelled")

        async def finish(self):
            diary.append("finished")

    task = Flaky("flaky", Policy())
    await nursery.start(task.run)
    await trio.sleep(1)
    await task.stop()
    assert (task.restarts, diary) == (1, ["finished", "cancelled"])
