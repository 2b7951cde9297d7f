import pytest
import trio
from msgspec import Struct
from trio.testing import wait_all_tasks_blocked

from stagedoor.runtime.actor import Actor, ActorDied, Mailbox, MailboxFull
from stagedoor.runtime.reply import Future, Reply
from stagedoor.runtime.supervisor import Child, GaveUp, Policy, supervise


class Ask(Struct):
    word: str
    reply: Reply


class Parrot(Actor):
    """Echoes; keeps the reply to "hold" until "release"; dies on "crash"."""

    def __init__(self, mailbox, diary):
        super().__init__(mailbox)
        self.diary = diary
        self.held = []

    async def start(self):
        self.diary.append(("start", self.mailbox.name, trio.current_time()))

    def receive(self, message):
        if message.word == "crash":
            raise ValueError("boom")
        if message.word == "hold":
            return self.held.append(message.reply)
        for reply in self.held if message.word == "release" else ():
            reply.send("released")
        message.reply.send(message.word)

    async def stop(self):
        self.diary.append(("stop", self.mailbox.name, trio.current_time()))


def parrot(name="parrot", diary=None, **policy):
    mailbox = Mailbox(name, 4)
    return Child(mailbox, lambda: Parrot(mailbox, [] if diary is None else diary), Policy(**policy))


async def ask(child, word):
    return await send(child, word).wait()


def send(child, word):
    future = Future()
    child.mailbox.post(Ask(word, future.reply))
    return future


async def test_a_deferred_reply_does_not_stop_the_loop(nursery):
    child = parrot()
    await nursery.start(child.run)
    held = send(child, "hold")
    assert await ask(child, "hello") == "hello"
    assert not held.reply.done
    await ask(child, "release")
    assert await held.wait() == "released"
    assert child.mailbox.owed == 0


async def test_a_full_mailbox_refuses_work_and_still_takes_a_post(nursery):
    child = parrot()
    for _ in range(4):
        child.mailbox.tell(Ask("work", Future().reply))
    with pytest.raises(MailboxFull):
        child.mailbox.tell(Ask("more", Future().reply))
    urgent = send(child, "cancel")
    await nursery.start(child.run)
    assert await urgent.wait() == "cancel"


async def test_a_crash_fails_what_is_owed_and_the_next_life_answers(nursery, autojump_clock):
    child = parrot()
    await nursery.start(child.run)
    for future in [send(child, word) for word in ("hold", "crash", "queued behind it")]:
        with pytest.raises(ActorDied):
            await future.wait()
    assert await ask(child, "again") == "again"
    assert child.restarts == 1


async def test_restarts_back_off_and_run_out(autojump_clock):
    diary = []
    child = parrot(diary=diary, max_restarts=3, backoff_seconds=1, max_backoff_seconds=3)

    async def crash_each_life():
        while not child.mailbox.closed:
            await send(child, "crash").arrival()

    with pytest.RaisesGroup(GaveUp):
        async with trio.open_nursery() as nursery:
            nursery.start_soon(child.run)
            nursery.start_soon(crash_each_life)
    assert [time for _, _, time in diary] == [0, 1, 3, 6]
    with pytest.raises(ActorDied):
        await ask(child, "anyone?")


async def test_old_crashes_leave_the_budget(nursery, autojump_clock):
    child = parrot(max_restarts=1, within_seconds=10)
    await nursery.start(child.run)
    for _ in range(3):
        await send(child, "crash").arrival()
        await trio.sleep(11)
    assert await ask(child, "alive") == "alive"


async def test_children_start_in_order_crash_alone_and_stop_in_reverse(autojump_clock):
    diary, until = [], trio.Event()
    first, second = parrot("first", diary), parrot("second", diary)
    async with trio.open_nursery() as nursery:
        await nursery.start(supervise, [first, second], until)
        held = send(first, "hold")
        await send(second, "crash").arrival()
        await ask(second, "back")
        await wait_all_tasks_blocked()
        assert not held.reply.done
        until.set()
    assert [f"{what} {name}" for what, name, _ in diary] == [
        "start first",
        "start second",
        "start second",
        "stop second",
        "stop first",
    ]
