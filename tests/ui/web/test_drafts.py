"""Reviewing a draft in the page, checked on disk and in git."""

import pytest
from playwright.sync_api import expect

from tests.support.model import Reply, call
from tests.support.server import wait_until
from tests.ui.helpers import BOTH, FIRST, OLD, git, make_project
from tests.ui.web.driving import button, card, composer, look_again, say, transcript


def work(model, *commands):
    """Script one turn."""
    model.script(
        Reply(calls=[call("run_shell", command=command) for command in commands]), Reply("Finished.")
    )


def tree(page):
    return page.get_by_role("group", name="Files")


def choose(page, path):
    tree(page).locator(f"[title$='{path}']").click()
    expect(button(page.get_by_role("article", name=path), "Viewed")).to_be_visible()


@pytest.fixture
def draft(agent_server, connect, root):
    make_project(root)
    return connect(agent_server).chat(agent="model", title="Fix it", draft=True, mode="auto")


def run_turn(chat, text):
    assert chat.outcome(chat.call("input.send", text=text)["op"])["status"] == "ok"


def test_a_draft_is_read_commented_on_and_taken_in_part(agent_server, draft, model, root, visit):
    page = visit(agent_server)
    work(
        model,
        "sed -i 's/^line 2$/line two/; s/^line 19$/line nineteen/' notes.txt && git commit -qam Spell",
        "git mv src/old.py src/new.py; echo 'use nix' > .envrc; mkdir deps; echo 1 > deps/lib; exit 3",
    )
    run_turn(draft, "spell them")
    expect(page).to_have_title("(1) Inbox · Stagedoor")
    page.get_by_role("main").get_by_role("link", name="Ready for review").click()
    expect(tree(page).locator(".name")).to_have_text(["new.py", ".envrc", "notes.txt"])
    expect(card(page)).to_contain_text("Renamed from src/old.py")
    commands = page.get_by_role("region", name="Last commands")
    expect(commands.locator(".standing")).to_have_text(["Exit 3", "Exit 0"])
    assert git(root, "status", "--porcelain", "--ignored") == ""

    choose(page, "notes.txt")
    card(page).locator(".line.added .sign").first.click()
    page.keyboard.type("use a capital")
    button(page, "Viewed").click()
    page.reload()
    expect(page.get_by_role("region", name="Draft")).to_contain_text("1 viewed")
    work(model, "echo more >> .envrc")
    button(page, "Send 1 comment").click()
    expect(transcript(page).get_by_text("Finished.")).to_have_count(2)
    assert "notes.txt:2\\n> line two\\nuse a capital" in repr(model.requests[-1].text).replace("\\\\", "\\")

    page.get_by_label("Changes to show").select_option(index=2)
    expect(card(page).locator(".added .code")).to_have_text(["more"])
    page.get_by_label("Changes to show").select_option(index=0)
    choose(page, "notes.txt")
    say(page, "$ echo last >> notes.txt")
    expect(card(page)).to_contain_text("Changed since you last looked.")

    button(page, "Branch").click()
    button(page, "Make the branch").click()
    expect(page.get_by_text("Made the branch fix-it")).to_be_visible()
    assert git(root, "log", "--format=%s", "fix-it") == "Fix it\nSpell\nStart"
    assert git(root, "show", "fix-it:notes.txt") == f"{BOTH}last"

    for hunk in (2, 3):
        page.get_by_label(f"Keep hunk {hunk}").uncheck()
    page.get_by_label("Include .envrc").uncheck()
    page.get_by_label("Take deps").check()
    button(page, "Accept 2 of 3 files + 1 ignored").click()
    expect(page.get_by_text("Accepted 2 files and deps")).to_be_visible()
    assert (root / "notes.txt").read_text() == FIRST and (root / "deps/lib").exists()
    assert git(root, "status", "--porcelain") == " M notes.txt\n D src/old.py\n?? src/new.py"
    expect(tree(page).locator(".name")).to_have_text([".envrc", "notes.txt"])
    button(page.get_by_role("status"), "Undo").click()
    wait_until(lambda: git(root, "status", "--porcelain", "--ignored") == "")


def test_on_a_phone_a_clash_is_resolved_and_the_rest_discarded(agent_server, draft, model, root, visit):
    work(model, "sed -i 's/^line 2$/line two/' notes.txt; echo x > other.txt")
    run_turn(draft, "spell it")
    page = visit(agent_server, draft, width=390, is_mobile=True, has_touch=True)
    expect(card(page).locator(".added .code")).to_have_text(["line two"])
    mine = OLD.replace("line 2\n", "mine\n")
    (root / "notes.txt").write_text(mine)
    git(root, "switch", "-qc", "elsewhere")
    look_again(page)
    expect(card(page)).to_contain_text("Clashes with an edit in your folder.")
    assert page.evaluate("document.querySelector('.root').scrollWidth") <= 390
    button(page, "Accept all").tap()
    expect(page.get_by_role("alert")).to_contain_text("Look at notes.txt first")
    assert (root / "notes.txt").read_text() == mine and not (root / "other.txt").exists()

    button(page, "Resolve in the editor").tap()
    editor = page.get_by_label("Text to accept")
    assert "on disk\nmine\n=======\nline two\n" in editor.input_value()
    editor.fill(OLD.replace("line 2\n", "mine two\n"))
    button(page, "Accept my edit").tap()
    expect(page.get_by_role("dialog")).to_contain_text("elsewhere")
    button(page, "Accept anyway").tap()
    expect(page.get_by_role("article", name="other.txt")).to_be_visible()
    assert (root / "notes.txt").read_text() == OLD.replace("line 2\n", "mine two\n")

    button(page, "Chat settings").tap()
    button(page, "Delete chat").tap()
    expect(page.get_by_role("dialog", name="Delete this chat?")).to_contain_text("1 changed file")
    button(page, "Cancel").tap()
    button(page, "Close").tap()
    button(page, "Discard all").tap()
    button(page, "Discard").tap()
    expect(composer(page)).to_be_visible()
    assert not draft.call("draft.get")["files"] and not (root / "other.txt").exists()


def test_the_agent_is_handed_both_sides_of_a_clash(agent_server, draft, model, root, visit):
    work(model, "sed -i 's/^line 2$/line two/' notes.txt; git commit -qam Spell")
    run_turn(draft, "spell it")
    (root / "notes.txt").write_text(OLD.replace("line 2\n", "only on disk\n"))
    page = visit(agent_server, draft)
    work(model, "sed -i 's/^line two$/both/' notes.txt")
    button(page, "Ask the agent").click()
    expect(card(page).locator(".added .code")).to_have_text(["both"])
    assert "only on disk" in model.requests[-1].text
    expect(card(page)).not_to_contain_text("Clashes with an edit")
    button(page, "Accept file").click()
    expect(transcript(page).locator("summary").last).to_have_text("Acceptnotes.txtApplied")
    expect(page).to_have_title("Fix it · Stagedoor")
    assert (root / "notes.txt").read_text() == OLD.replace("line 2\n", "both\n")


def test_a_fork_overlaps_its_origin_and_a_rewind_gives_the_message_back(agent_server, draft, model, visit):
    for name in ("first", "second"):
        work(model, f"echo {name} > {name}.txt")
        run_turn(draft, f"write the {name}")
    page = visit(agent_server, draft)
    button(page, "Rewind or fork from here").last.click()
    button(page, "Fork from here").click()
    expect(composer(page)).to_have_value("write the second")
    expect(tree(page).locator(".name")).to_have_text(["first.txt"])
    expect(page.locator(".message")).to_have_text(["You:write the first"])
    expect(card(page)).to_contain_text("Another draft changes this file too")
    card(page).get_by_role("link").click()
    expect(tree(page).locator(".name")).to_have_text(["first.txt", "second.txt"])

    button(page, "Rewind or fork from here").last.click()
    button(page, "Rewind both").click()
    expect(tree(page).locator(".name")).to_have_text(["first.txt"])
    expect(page.locator(".message")).to_have_text(["You:write the first"])
    expect(composer(page)).to_have_value("write the second")
