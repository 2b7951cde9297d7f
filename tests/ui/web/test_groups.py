"""A command's changes are answered, undone and redone as one."""

from playwright.sync_api import expect

from tests.support.model import Reply, call
from tests.ui.web.driving import button, numbered, say, transcript


def test_more_files_than_can_wait_are_one_group(serve, connect, root, visit):
    server = serve("[limits]\npending_per_chat = 16\n")
    (root / "a.txt").write_text(numbered(9))
    chat = connect(server).chat(mode="sandboxed")
    command = "mv a.txt b.txt; for n in $(seq 29); do echo $n > f$n; done; exit 1"
    op = chat.start("run_shell", command=command)
    page = visit(server, chat)
    group = page.get_by_role("group", name=command)
    expect(group).to_contain_text("Exit 130 files")
    expect(page.get_by_role("article", name="b.txt")).to_contain_text("Renamed from a.txt")
    expect(page.locator(".review-row.grouped")).to_have_count(1)
    button(group, "Accept the group").click()
    expect(page.get_by_text("Applied 30 changes")).to_be_visible()
    assert chat.outcome(op)["exit_code"] == 1
    standing = page.locator(".tool", has_text="mv a.txt").locator("summary .standing")
    expect(standing).to_have_text("Exit 1 · Applied")
    assert len(list(root.iterdir())) == 30

    button(transcript(page), "Undo").click()
    expect(standing).to_have_text("Exit 1 · Undone")
    assert [path.name for path in root.iterdir()] == ["a.txt"]
    button(transcript(page), "Redo").click()
    expect(standing).to_have_text("Exit 1 · Applied")
    assert len(list(root.iterdir())) == 30 and not (root / "a.txt").exists()


def test_changes_shows_diffs_by_turn_and_command(agent_server, connect, model, root, visit):
    chat = connect(agent_server).chat(agent="model", mode="auto")
    model.script(
        *(Reply(calls=[call("write_file", path="a", content=f"{word}\n")]) for word in ("one", "two"))
    )
    model.script(Reply(calls=[call("run_shell", command="echo three > a; echo b > b")]), Reply("Counted."))
    page = visit(agent_server, chat)
    say(page, "count to three")
    expect(transcript(page)).to_contain_text("Counted.")
    button(page, "Changes").click()
    changes = page.get_by_role("dialog")
    expect(changes.locator("h3")).to_have_text(["count to three", "echo three > a; echo b > b"])
    expect(changes.locator(".added .code")).to_have_text(["b", "three", "two"])

    def press(name, then):
        button(changes, name).click()
        expect(button(changes, then)).to_be_visible()
        return {path.name: path.read_text() for path in root.iterdir()}

    assert press("Undo the whole command", "Redo the whole command") == {"a": "two\n"}
    assert press("Undo the whole turn", "Redo the whole turn") == {}
    assert press("Redo the whole turn", "Undo the whole command") == {"a": "three\n", "b": "b\n"}
    chat.tool("run_shell", command="mv a c")
    expect(page.locator(".tool", has_text="mv a c").locator(".file")).to_have_text(["a→cApplied"])
