import os
import signal
import socket
import sys
from pathlib import Path

import pytest

from stagedoor.actors.workspace.changes import Refusal
from stagedoor.runtime.config import StartError
from stagedoor.runtime.sandbox import holder
from stagedoor.runtime.sandbox.processes import Exit


@pytest.fixture
def kind():
    return "overlay"


async def test_the_path_is_the_same_and_there_are_no_capabilities(stage):
    output = await stage.says("pwd; grep ^Cap /proc/self/status | cut -f2 | sort -u")
    assert output == f"{stage.root}\n{'0' * 16}\n"


async def test_only_the_temp_folder_and_listed_paths_are_writable(stage, tmp_path):
    cache = tmp_path / "cache"
    cache.mkdir()
    await stage.start(writable=[cache])
    await stage.run(f"echo c >{cache}/c; echo t >{tmp_path}/private")
    assert ((cache / "c").read_text(), (tmp_path / "private").exists()) == ("c\n", False)
    assert await stage.says(f"cat {tmp_path}/private") == "t\n"
    assert await stage.says(f"test -e {tmp_path}/private || echo none", chat="two") == "none\n"
    assert (
        await stage.says(f"test -w {Path(__file__).parent} -o -w /proc/sys/fs/file-max || echo no") == "no\n"
    )


async def test_state_config_and_other_processes_are_out_of_sight(stage, tmp_path):
    config = stage.root / "config.toml"
    config.write_text("key")
    await stage.start(writable=[tmp_path], hidden=[config])
    assert await stage.says(f"cat config.toml; ls -A {stage.state}; set /proc/[0-9]*; echo $#") == "2\n"


async def test_without_network_no_outside_socket_answers(stage, tmp_path):
    await stage.start(writable=[tmp_path, sys.base_prefix])
    with socket.create_server(("127.0.0.1", 0)) as tcp, socket.socket(socket.AF_UNIX) as unix:
        unix.bind(str(tmp_path / "s"))
        unix.listen()
        (stage.root / "reach.py").write_text(
            "from socket import *\n"
            "own = create_server(('127.0.0.1', 0))\n"
            f"for kind, to in (AF_INET, {tcp.getsockname()}), (AF_UNIX, {unix.getsockname()!r}), "
            "(AF_INET, own.getsockname()):\n"
            "    print(socket(kind).connect_ex(to) == 0)"
        )
        command = f"{os.path.realpath(sys.executable)} -IS reach.py"
        assert (await stage.says(command)).split() == ["True", "True", "True"]
        assert (await stage.says(command, network=False)).split() == ["False", "False", "True"]


@pytest.mark.parametrize(
    ("script", "ending"),
    [
        ("exit 7", Exit(code=7)),
        ("kill -TERM $$", Exit(signal=signal.SIGTERM)),
        ("kill -KILL $$", Exit(signal=signal.SIGKILL)),
        ("sleep 30 & echo hi", Exit(code=0, leftovers=1)),
    ],
)
async def test_the_commands_ending_comes_through(stage, script, ending):
    await stage.run(script)
    assert stage.exit == ending


async def test_term_reaches_the_command_and_leaves_it_time(stage):
    view = await stage.open()
    script = "trap 'sleep 0.1; exit 3' TERM; echo ready; while :; do sleep 0.05; done"
    async with stage.spawn(view, "sh", "-c", script) as tree:
        await tree.stdout.receive_some()
        tree.stop()
        assert await tree.wait() == Exit(code=3, stopped=True)
    await view.close()


async def test_a_missing_overlay_is_never_silent(stage, monkeypatch):
    monkeypatch.setattr(holder, "program", lambda *words: ["sh", "-c", "echo locked down >&2; exit 1"])
    with pytest.raises(Refusal, match="locked down"):
        await stage.open()
    with pytest.raises(StartError, match="locked down"):
        await stage.start()
    stage.kind = "auto"
    protection = (await stage.start()).drafts.protection
    assert (protection.kind, protection.confined) == ("copy", True)
    assert "locked down" in protection.summary
    stage.kind = "none"
    assert (await stage.start()).drafts is None


async def test_a_read_only_cache_moves_to_the_temp_folder_and_a_listed_one_stays(
    stage, tmp_path, monkeypatch
):
    shared = tmp_path / "shared"
    shared.mkdir()
    monkeypatch.setenv("npm_config_cache", "/usr/npm-cache")
    monkeypatch.setenv("UV_CACHE_DIR", str(shared))
    await stage.start(writable=[shared])
    script = 'mkdir -p "$npm_config_cache"; echo n >"$npm_config_cache/n"; echo u >"$UV_CACHE_DIR/u"'
    assert await stage.run(script) == {}
    assert await stage.says('cat "$npm_config_cache/n"') == "n\n"
    assert (shared / "u").read_text() == "u\n"
