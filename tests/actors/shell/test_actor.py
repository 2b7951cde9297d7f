"""The runner, through its messages. Order and time are tested on scripted processes and a virtual clock."""

import os
import tracemalloc
from contextlib import asynccontextmanager

import pytest
import trio
import trio.testing
from hypothesis import given
from hypothesis import strategies as st

from stagedoor.actors.shell.actor import ShellRunner
from stagedoor.actors.shell.environment import command_launch
from stagedoor.actors.shell.messages import Captured, Finished, Peek, Reserve, Run, Stop
from stagedoor.protocol.limits import Limits
from stagedoor.runtime.actor import ActorDied, Mailbox
from stagedoor.runtime.quota import Taker
from stagedoor.runtime.reply import Future
from stagedoor.runtime.sandbox.kept import RealProcesses
from stagedoor.runtime.sandbox.processes import Exit
from stagedoor.runtime.supervisor import Child, Policy
from tests.actors.shell.support import Sleepers
from tests.support.wire import eventually

GRACE = 5


class Script:
    """Processes that write `chunks`, run for `seconds`, and take `GRACE` to be gone."""

    def __init__(self, seconds=1000, chunks=()):
        self.seconds, self.chunks, self.spawned = seconds, chunks, 0

    @asynccontextmanager
    async def spawn(self, launch):
        self.spawned += 1
        await trio.sleep(1)
        yield ScriptedTree(self.seconds, self.chunks)


class ScriptedTree:
    def __init__(self, seconds, chunks):
        self._seconds, self._chunks, self._stop = seconds, chunks, trio.Event()
        self.stdout, self.stderr = trio.testing.MemoryReceiveStream(), trio.testing.MemoryReceiveStream()

    def stop(self):
        self._stop.set()

    async def wait(self):
        for stream, data in self._chunks:
            getattr(self, stream).put_data(data)
            await trio.sleep(0.02)
        with trio.move_on_after(self._seconds):
            await self._stop.wait()
        exit = Exit(signal=15, stopped=True) if self._stop.is_set() else Exit(code=0)
        await trio.sleep(GRACE)
        self.stdout.put_eof()  # and stderr stays open, as if an outsider held it
        return exit


class Shell:
    def __init__(self, processes, limits):
        self.mailbox = Mailbox("shell", 100)
        self.child = Child(self.mailbox, lambda: ShellRunner(self.mailbox, limits, processes), Policy())
        self.events = []

    def send(self, kind, **fields):
        future = Future()
        self.mailbox.post(kind(reply=future.reply, **fields))
        return future

    def reserve(self, key, background=False):
        return self.send(Reserve, key=key, chat=key[0], taker=Taker(key[0]), background=background)

    def run(self, key, command="", *, timeout=60, cwd="/"):
        launch = command_launch(command, cwd, os.environ)
        return self.send(Run, key=key, launch=launch, timeout_seconds=timeout, on_output=self.on_output)

    async def start(self, key, command="", **options):
        assert await self.reserve(key).wait()
        return self.run(key, command, **options)

    async def finish(self, command="", **options):
        return await (await self.start("a", command, **options)).wait()

    def on_output(self, stream, text):
        self.events.append((stream, text))

    def streamed(self, stream="stdout"):
        return "".join(text for name, text in self.events if name == stream)


@asynccontextmanager
async def runner(processes=None, **limits):
    shell = Shell(processes or RealProcesses(0.1), Limits(**limits))
    async with trio.open_nursery() as nursery:
        await nursery.start(shell.child.run)
        yield shell
        await shell.child.stop()


async def test_slots_go_round_the_chats(autojump_clock):
    async with runner(Script(), commands_at_once=1) as shell:
        assert await shell.reserve("z").wait()
        waiting = {key: shell.reserve(key) for key in ["a1", "a2", "a3", "b1", "b2", "c1"]}
        order = ["z"]
        while waiting:
            shell.mailbox.post(Stop(order[-1]))
            await trio.testing.wait_all_tasks_blocked()
            (granted,) = [key for key, future in waiting.items() if future.reply.done]
            assert await waiting.pop(granted).wait()
            order.append(granted)
    assert order == ["z", "a1", "b1", "c1", "a2", "b2", "a3"]


async def test_jobs_have_their_own_slots_and_never_wait(autojump_clock):
    async with runner(Script(), commands_at_once=1, jobs_per_chat=2, jobs_total=3) as shell:
        assert await shell.reserve("z").wait()
        answers = [await shell.reserve(key, True).wait() for key in ["a1", "a2", "a3", "b1", "b2"]]
        assert answers == [True, True, False, True, False]
        shell.mailbox.post(Stop("a1"))
        assert await shell.reserve("a4", True).wait()


async def test_a_stop_before_the_start_runs_nothing(autojump_clock):
    script = Script()
    async with runner(script, commands_at_once=1) as shell:
        assert await shell.reserve("a").wait()
        waiting = shell.reserve("b")
        shell.mailbox.post(Stop("b"))
        assert await waiting.wait() is False
        shell.mailbox.post(Stop("a"))
        assert await shell.run("a").wait() == Finished(ending="never_started")
        running = await shell.start("c")
        shell.mailbox.post(Stop("c"))
        assert await running.wait() == Finished(ending="never_started")
    assert script.spawned == 0


@pytest.mark.parametrize(
    ("runs", "timeout", "stop_at", "ending"),
    [
        (100, 10, 0.5, "stopped"),  # while it is spawned
        (100, 10, 9, "stopped"),  # and time runs out in the grace
        (100, 10, 12, "timed_out"),  # and the stop comes in the grace
        (8, 10, 10, "exited"),  # both come while its leftovers are ended
        (9.5, 10, 50, "exited"),  # the spawn does not count
    ],
)
async def test_the_ending_is_what_reached_the_command_first(autojump_clock, runs, timeout, stop_at, ending):
    async with runner(Script(runs)) as shell:
        running = await shell.start("a", timeout=timeout)
        await trio.sleep(stop_at)
        shell.mailbox.post(Stop("a"))
        assert (await running.wait()).ending == ending


async def test_a_stopped_command_keeps_its_slot_until_it_is_gone(autojump_clock):
    async with runner(Script(), commands_at_once=2) as shell:
        mine, other = await shell.start("a1"), await shell.start("b1")
        my_next, other_next = shell.reserve("a2"), shell.reserve("b2")
        await trio.sleep(2)
        shell.mailbox.post(Stop("a2"))
        shell.mailbox.post(Stop("a1"))
        assert await my_next.wait() is False
        await trio.sleep(GRACE - 1)
        assert not mine.reply.done and not other_next.reply.done
        await mine.wait()
        assert not other.reply.done
        assert await other_next.wait()


def play(chunks, **limits):
    async def main():
        async with runner(Script(0, chunks), **limits) as shell:
            return shell, (await shell.finish()).output

    return trio.run(main, clock=trio.testing.MockClock(autojump_threshold=0))


pieces = st.sampled_from([b"a", b"\n", b"\0", b"\xff", b"\xe2", b"\x82\xac", "😀".encode() * 9, b"text" * 20])
writes = st.lists(st.tuples(st.sampled_from(["stdout", "stderr"]), pieces), max_size=30)


@given(writes, st.integers(1, 600), st.integers(1, 2000))
def test_output_is_whole_or_bounded_and_marked(chunks, kept_bytes, event_bytes):
    shell, output = play(chunks, output_bytes=kept_bytes, output_event_bytes=event_bytes)
    whole = {
        name: b"".join(data for stream, data in chunks if stream == name).decode(errors="replace")
        for name in ("stdout", "stderr")
    }
    assert len((output.stdout + output.stderr).encode()) <= kept_bytes
    assert output.truncated == (len("".join(whole.values()).encode()) > kept_bytes)
    assert sum(len(text.encode()) for _, text in shell.events) <= event_bytes
    for name, text in whole.items():
        kept = getattr(output, name)
        head, _, rest = kept.partition("\n[... ")
        assert text.startswith(head) and text.endswith(rest.partition(" ...]\n")[2])
        assert kept == text or (output.truncated and (rest or kept_bytes < 80))
    if event_bytes > 100 and not any("Live output stops" in text for _, text in shell.events):
        assert {name: shell.streamed(name) for name in whole} == whole


def test_a_quiet_stream_is_not_crowded_out():
    _, output = play([("stdout", b"<" + b"x" * 5000 + b">"), ("stderr", b"the cause")], output_bytes=1000)
    assert output.stderr == "the cause"
    assert output.stdout.startswith("<x") and output.stdout.endswith("x>") and len(output.stdout) > 950
    assert f"{5000 - output.stdout.count('x'):,} bytes left out" in output.stdout


def test_the_first_output_goes_at_once_and_the_rest_in_batches():
    shell, _ = play([("stdout", b"x")] * 100)
    assert shell.events[0] == ("stdout", "x")
    assert shell.streamed() == "x" * 100 and len(shell.events) < 50


async def test_a_flood_is_bounded_while_it_is_read():
    async with runner() as shell:
        tracemalloc.start()
        try:
            finished = await shell.finish("echo first; head -c 200000000 /dev/zero; echo last")
            peak_bytes = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    assert peak_bytes < 20_000_000
    assert finished.output.stdout.startswith("first\n") and finished.output.stdout.endswith("\0last\n")
    assert shell.streamed().count("Live output stops") == 1


async def test_output_so_far_can_be_read_and_survives_a_stop():
    sleep = Sleepers()
    async with runner() as shell:
        running = await shell.start("a", rf"printf 'so far\342\202'; {sleep}")
        await eventually(shell.streamed)
        assert await shell.send(Peek, key="a").wait() == Captured(stdout="so far")
        shell.mailbox.post(Stop("a"))
        assert await running.wait() == Finished(ending="stopped", output=Captured("so far\ufffd"), signal=15)
        assert await shell.send(Peek, key="a").wait() is None


async def test_a_failed_start_frees_its_slot():
    async with runner(commands_at_once=1) as shell:
        finished = await shell.finish("true", cwd="/no/such")
        assert finished.ending == "never_started" and "/no/such" in finished.error
        assert (await shell.finish("exit 4")).exit_code == 4


async def test_shutdown_answers_everyone_and_leaves_no_process():
    sleep = Sleepers()
    async with runner(commands_at_once=1) as shell:
        running, waiting = await shell.start("a", f"trap '' TERM; {sleep}"), shell.reserve("b")
        await eventually(sleep.asleep)
    assert not sleep.left()
    assert await running.wait() == Finished(ending="stopped", signal=9)
    assert await waiting.wait() is False


async def test_a_crash_ends_the_processes_before_it_is_told():
    sleep = Sleepers()
    async with runner(commands_at_once=1) as shell:
        running = await shell.start("a", f"trap '' TERM; {sleep}")
        await eventually(sleep.asleep)
        shell.mailbox.post("no message")
        with pytest.raises(ActorDied):
            await running.wait()
        assert not sleep.left()
        assert (await shell.finish("echo again")).output.stdout == "again\n"
