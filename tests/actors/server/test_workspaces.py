import shutil

from tests.support.wire import Chat


def folders(base, *paths):
    for path in paths:
        (base / path).mkdir(parents=True)
    return [(base / path).resolve() for path in paths]


async def served(wire):
    return {each["name"]: each["path"] for each in (await wire.call("server.info"))["workspaces"]}


async def test_names_tell_folders_apart_and_stay(serve, tmp_path):
    first, second, third = folders(tmp_path, "a/app", "b/app", "c/app")
    server = serve(roots=[first, second])
    names = {"a/app": str(first), "b/app": str(second)}
    async with server.connect() as wire:
        assert await served(wire) == names
        assert await wire.refusal("chat.create", workspace="app") == "unknown_workspace"
        await wire.chat(workspace="a/app")
    for roots, expected in ([second, first], names), ([third], {"c/app": str(third)}):
        server.stop()
        server.roots = roots
        server.start()
        async with server.connect() as wire:
            assert await served(wire) == expected
    async with server.connect() as wire:
        await wire.chat(workspace="app")  # only one folder is so called now
        assert [each["workspace"] for each in (await wire.call("chat.list"))["chats"]] == ["c/app", "a/app"]


async def test_an_added_workspace_stays_until_it_is_removed_and_loses_nothing(server, root, tmp_path):
    other, gone = folders(tmp_path, "other place", "gone")
    async with server.connect() as wire, server.connect(binary=True) as watcher:
        await watcher.call("chats.watch")
        for path in (other, f"{other}/\n", "~/../other place"):
            assert await wire.call("workspace.add", path=str(path)) == {"name": "other place"}
        (heard,) = await watcher.until(lambda: watcher.notifications)
        assert [each["name"] for each in heard["params"]["workspaces"]] == ["project", "other place"]
        await wire.call("workspace.add", path=str(gone))
    server.kill()
    shutil.rmtree(gone)
    server.start()
    assert f"{gone} is not a folder" in server.log
    async with server.connect() as wire:
        assert list(await served(wire)) == ["project", "other place"]
        await wire.call("workspace.remove", name="gone")
        await wire.call("chats.watch")
        chat = await wire.chat(workspace="other place")
        pending = await chat.stage("write_file", path="a.txt", content="kept")
        assert await wire.refusal("workspace.remove", name="other place") == "chat_busy"
        assert await chat.answer(pending) == "applied"
        await wire.call("workspace.remove", name="other place")
        told = [each["params"]["workspaces"] for each in wire.notifications if "workspaces" in each["params"]]
        assert told == [[{"name": "project", "path": str(root)}]]
        assert (await chat.tool("read_file", path="a.txt"))["code"] == "unknown_workspace"
        assert await wire.refusal("workspace.remove", name="other place") == "unknown_workspace"
        assert await wire.refusal("workspace.remove", name="project") == "bad_workspace"
    server.stop()
    server.start()
    async with server.connect() as wire:
        assert list(await served(wire)) == ["project"]
        (listed,) = (await wire.call("chat.list", workspace="other place"))["chats"]
        await wire.call("workspace.add", path=str(other))
        assert (other / "a.txt").read_text() == "kept"
        assert (await Chat(wire, listed["chat"]).call("change.undo"))["results"][0]["result"] == "applied"
        actors = (await wire.call("server.status"))["actors"]["children"]
    workspaces = ["workspace project", "workspace other place"]
    assert [each["name"] for each in actors if each["name"].startswith("workspace")] == workspaces


async def test_what_cannot_be_a_workspace_is_refused(serve, root, tmp_path):
    server = serve("[limits]\nworkspaces = 2")
    inner, second, third = folders(tmp_path, "project/inner", "second", "third")
    async with server.connect() as wire, server.connect(server.agent_token) as agent:
        for path in ("", "second", "/a\0", "/" + "x" * 5000, root / "no", inner, tmp_path, server.state):
            assert await wire.refusal("workspace.add", path=str(path)) == "bad_workspace", path
        assert await agent.refusal("workspace.add", path=str(second)) == "forbidden"
        await wire.call("workspace.add", path=str(second))
        assert await agent.refusal("workspace.remove", name="second") == "forbidden"
        assert await wire.refusal("workspace.add", path=str(third)) == "too_large"
