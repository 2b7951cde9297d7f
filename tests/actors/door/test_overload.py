async def test_past_its_capacity_the_server_refuses_busy_chats_only_and_recovers(serve):
    server = serve("[limits]\ntool_calls_at_work = 2\n[view]\nkind = 'none'\n")
    write = {"op": "write", "tool": "write_file", "args": {"path": "file", "content": "x"}}
    async with server.connect() as wire:
        busy, quiet = await wire.chat(mode="auto"), await wire.chat()
        held = [
            await quiet.stage("write_file", path=name, content="x") for name in "abc"
        ]  # these cost nothing
        for pending in held:
            await quiet.answer(pending, "reject")
        ops = [await busy.start("run_shell", command="sleep 60") for _ in range(2)]
        assert await busy.refusal("tool.call", **write) == "overloaded"
        assert (await quiet.tool("list_directory", path="."))["status"] == "ok"
        await busy.call("chat.cancel")
        assert [(await busy.outcome(op))["status"] for op in ops] == ["cancelled"] * 2
        assert (await busy.call("tool.call", **write))["status"] == "ok"
