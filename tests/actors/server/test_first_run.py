async def test_with_no_agent_it_says_what_it_sought_and_finds_one_installed_later(serve, tmp_path):
    programs = tmp_path / "bin"
    programs.mkdir()
    server = serve('[view]\nkind = "none"', env={"PATH": str(programs), "STAGEDOOR_NO_PRESETS": ""})
    async with server.connect() as wire:
        sought = {each["title"]: each for each in (await wire.call("server.info"))["agents_sought"]}
        assert {each.get("key") for each in sought.values()} == {None, "ANTHROPIC_API_KEY", "OPENAI_API_KEY"}
        assert sought["Gemini CLI"]["install"] == "npm install -g @google/gemini-cli"
        assert await wire.refusal("chat.create", agent="codex") == "unknown_agent"

        (programs / sought["Codex"]["program"]).touch(0o755)
        assert await wire.call("chat.create", agent="codex")
        (programs / sought["Claude Code"]["program"]).touch(0o755)
        facts = await wire.call("server.info")
        assert [each["title"] for each in facts["agents"]] == ["Codex", "Claude Code"]
        assert not {"agents_sought", "agent_hint"} & facts.keys()
        assert await wire.refusal("chat.create", draft=True) == "draft_failed"  # views are off
