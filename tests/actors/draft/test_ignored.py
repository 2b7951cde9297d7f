async def test_ignored_output_stays_with_its_chat(stage):
    assert await stage.run("mkdir -p out/x empty; echo o >out/x/o; echo l >d/run.log") == {}
    assert stage.kept == ["d/run.log", "out"]
    assert await stage.says("cat out/x/o d/run.log; cd empty") == "o\nl\n"
    assert await stage.says("ls", chat="two") == stage.user("ls") == "a\nd\ntracked.log\n"
    assert await stage.says("cat out/x/o; rm -r out; rmdir empty") == "o\n"
    assert await stage.says("ls") == "a\nd\ntracked.log\n"


async def test_only_the_real_rules_count_and_tracked_files_never_hide(stage):
    changes = await stage.run("echo '*' >.gitignore; echo x | tee new tracked.log ':(odd)' 'x*.log'")
    assert (list(changes), stage.kept) == ([".gitignore", ":(odd)", "new", "tracked.log"], ["x*.log"])


async def test_a_nested_repository_has_its_own_rules(stage):
    stage.user("git init -q out; cd out; echo '*.o' >.gitignore; echo s >source; git add .")
    assert list(await stage.run("cd out; echo x | tee source a.log a.o")) == ["out/a.log", "out/source"]


async def test_without_a_repository_only_new_files_are_ignored(stage):
    stage.user("rm -rf .git; git init -q ..; echo '*' >../.gitignore")
    assert list(await stage.run("echo x | tee new new.log tracked.log")) == ["new", "tracked.log"]


async def test_a_later_real_file_wins_over_the_drafts_output_and_a_clean_up_spares_that(stage):
    stage.user("mkdir -p out/deep; echo real | tee out/deep/x old.log")
    await stage.run("rm -r out; echo agent | tee old.log new.log mine.log")
    assert await stage.says("test ! -e out; cat old.log") == "agent\n"
    stage.user("echo user | tee out/deep/x new.log; rm old.log")
    assert await stage.says("cat out/deep/x new.log mine.log old.log") == "user\nuser\nagent\nagent\n"


async def test_only_gits_own_index_is_spared_a_real_edit(stage):
    stage.user("echo None/ >>.gitignore; mkdir None")
    await stage.run("echo agent >None/index")
    stage.user("echo user >None/index")
    assert await stage.says("cat None/index") == "user\n"


async def test_a_rebuilt_folder_hides_the_real_ones_content(stage):
    stage.user("mkdir out; echo real >out/old")
    await stage.run("rm -r out")
    await stage.run("mkdir out; echo new >out/new")
    assert await stage.says("ls out") == "new\n"


async def test_a_commit_and_ignored_output_outlast_the_users_commit_and_a_restart(stage):
    await stage.run("git checkout -qb side; git commit -q --allow-empty -m agent; echo x >left.log")
    assert stage.kept == ["left.log", ".git"]
    stage.user("echo user >a; git commit -qam user")
    await stage.start()
    assert await stage.says("git log --format=%s; cat left.log a") == "agent\nfirst\nx\nuser\n"


async def test_a_draft_with_no_commit_follows_the_users(stage):
    await stage.run("touch a; git status")
    stage.user("echo user >a; git commit -qam user")
    assert await stage.says("git log --format=%s; git status --porcelain") == "user\nfirst\n"


async def test_state_may_lie_in_the_workspace(stage):
    stage.state = stage.root / "state"
    await stage.start()
    assert list(await stage.run("echo x | tee new new.log")) == ["new"]
    assert await stage.says("cat new.log; test ! -e state/drafts; echo hidden") == "x\nhidden\n"


async def test_tools_folders_need_no_rule_unless_they_are_tracked(stage):
    stage.user("mkdir d/node_modules; echo v >d/node_modules/vendored; git add .")
    script = (
        "mkdir -p .venv/bin d/__pycache__; echo x | tee .venv/bin/x d/__pycache__/x d/node_modules/x .tox"
    )
    assert list(await stage.run(script)) == [".tox", "d/node_modules/x"]
    assert await stage.says("cat .venv/bin/x d/__pycache__/x") == "x\nx\n"
    stage.user("rm -rf .git .gitignore")
    assert await stage.run("mkdir .pytest_cache; echo x >.pytest_cache/x") == {}
    assert await stage.says("cat .pytest_cache/x") == "x\n"


async def test_a_write_to_a_hidden_path_does_not_outlast_its_command(stage):
    config = stage.root / "config.toml"
    config.write_text("key")
    await stage.start(hidden=[config])
    await stage.run("echo x >config.toml || true")
    assert await stage.run("cat config.toml 2>/dev/null || true") == {}
    assert stage.output == ""
