async def test_later_edits_are_seen_even_in_a_file_that_is_open(stage):
    async with stage.live() as (view, tell):
        assert await tell("exec 7<d/b; cat a new d/e/c") == "a\nc\n"
        stage.user("sed -i s/^/user-/ a d/b; echo new >new; rm -r d/e")
        await view.refresh()
        assert await tell("cat a new; ls d") == "user-a\nnew\nb\n"
        assert await tell("until grep user d/b; do sleep 0.01; done") == "user-b\n"
        assert await stage.changes(view) == {}
        await tell("echo agent >>a")
        change = (await stage.changes(view))["a"]
        assert (change.before.data, change.contested) == (b"user-a\n", False)


async def test_merges_are_seen_and_rejections_are_gone(stage):
    async with stage.live() as (view, tell):
        await tell("echo agent >a; exec 7>>tracked.log; echo x >&7; mkdir n; echo x >n/x; rm -r d")
        changes = await stage.changes(view)
        stage.user("echo merged >a; echo late >d/late")
        await view.refresh(list(changes))
        assert (
            await tell("cat a tracked.log d/b d/e/c d/late; ls")
            == "merged\nt\nb\nc\nlate\na\nd\ntracked.log\n"
        )
        stage.user("echo user >a; echo later >d/later")
        assert await stage.changes(view) == {}
        await view.refresh()
        assert await tell("cat a d/later; echo more >>a") == "user\nlater\n"
        assert [change.before.data for change in (await stage.changes(view)).values()] == [b"user\n"]
    assert await stage.says("ls") == "a\nd\ntracked.log\n"


async def test_a_second_write_survives_the_decision_on_the_first(stage):
    async with stage.live() as (view, tell):
        await tell("echo one | tee a d/b")
        await stage.changes(view)
        await view.refresh()
        await tell("echo two | tee -a a d/b")
        stage.user("echo one >a")
        await view.refresh(["a", "d/b"])
        changes = await stage.changes(view)
        assert {path: (c.before.data, c.after.data) for path, c in changes.items()} == {
            "a": (b"one\n", b"one\ntwo\n"),
            "d/b": (b"b\n", b"one\ntwo\n"),
        }


async def test_rejected_swaps_are_undone(stage):
    async with stage.live() as (view, tell):
        await tell("rm -r d a; echo file >d; mkdir a; echo x >a/x")
        await view.refresh(list(await stage.changes(view)))
        assert await tell("cat a d/b d/e/c") == "a\nb\nc\n"
        assert await stage.changes(view) == {}


async def test_an_accepted_deletion_does_not_hide_a_new_file(stage):
    async with stage.live() as (view, tell):
        await tell("rm a")
        await stage.changes(view)
        stage.user("rm a")
        await view.refresh(["a"])
        stage.user("echo again >a")
        await view.refresh()
        assert (await tell("cat a"), await stage.changes(view)) == ("again\n", {})


async def test_the_users_commit_leaves_the_drafts_alone(stage):
    async with stage.live() as (view, tell):
        await tell("git checkout -qb side; git commit -q --allow-empty -m agent; echo o >o.log")
        await view.refresh()
        assert await tell("git log --format=%s") == "agent\nfirst\n"
        stage.user("echo user >a; git commit -qam user")
        await view.refresh()
        assert await tell("git log --format=%s; cat a") == "agent\nfirst\nuser\n"
    assert await stage.says("cat o.log; git log -1 --format=%s") == "o\nagent\n"


async def test_a_restored_link_does_not_lead_to_the_real_folder(stage):
    stage.user("ln -s $PWD/a link")
    async with stage.live() as (view, tell):
        await tell("rm link")
        await view.refresh(list(await stage.changes(view)))
        await tell("echo agent >link")
        assert (stage.user("cat a"), list(await stage.changes(view))) == ("a\n", ["a"])
