"""A conflict is something to resolve, and what expired can still be applied."""

from playwright.sync_api import expect

from tests.ui.web.driving import button, card, look_again, numbered, ready, transcript

OLD = numbered(30)
NEW = numbered(30, at5="five", at15="fifteen", at25="twenty-five")
TOP = "new 1\n" * 10


def test_clashes_are_known_by_hunk_and_both_versions_can_be_combined(server, chat, root, visit):
    file = root / "a.txt"
    pending = chat.propose(file, OLD, NEW)
    chat.propose(root / "b.txt", None, "theirs\n")
    page = visit(server, chat)
    ready(page, "a.txt")
    mine = TOP + numbered(30, at5="mine 5", at25="mine 25")
    file.write_text(mine)
    (root / "b.txt").write_text("mine\n")
    look_again(page)
    expect(card(page)).to_contain_text("Hunks 1 and 3 cannot be merged")
    expect(card(page).locator(".head.clash")).to_contain_text(["hunk 1 of 3", "hunk 3 of 3"])
    expect(page.get_by_role("group", name="Waiting").get_by_text("Clash")).to_have_count(2)

    page.get_by_label("Keep hunk 3").uncheck()
    expect(card(page)).to_contain_text("Hunk 1 cannot be merged")
    page.get_by_label("Keep hunk 1").uncheck()
    expect(card(page)).to_contain_text("Accepting keeps both edits.")
    page.get_by_label("Keep hunk 1").check()
    button(page, "Accept 2 of 3").click()
    expect(page.get_by_role("alert")).to_contain_text("It goes on waiting.")
    assert file.read_text() == mine and len(chat.waiting()) == 2

    button(page, "Resolve in the editor").click()
    editor = page.get_by_label("Text to accept")
    both = "<<<<<<< on disk\nmine 5\n=======\nfive\n>>>>>>> proposed"
    expect(editor).to_have_value(TOP + numbered(30, at5=both, at15="fifteen", at25="mine 25"))
    editor.press("x")
    expect(button(page, "Accept my edit")).to_be_disabled()
    combined = TOP + numbered(30, at5="mine five", at15="fifteen", at25="mine 25")
    editor.fill(combined)
    page.reload()
    button(page, "Accept my edit").click()
    assert chat.outcome(pending["op"])["status"] == "ok"
    assert file.read_text() == combined

    ready(page, "b.txt")
    button(page, "Resolve in the editor").click()
    editor.fill("precious\n")
    (root / "b.txt").write_text("mine, again\n")
    look_again(page)
    expect(card(page)).to_contain_text("It has changed again.")
    button(page, "Resolve in the editor").click()
    button(page, "Show my text").click()
    expect(page.get_by_role("textbox", name="Your edit of b.txt")).to_have_value("precious\n")
    button(page, "Close").click()
    expect(button(page, "Accept")).to_be_disabled()
    button(page, "Back to the diff").click()
    button(page, "Accept").click()
    button(page, "Replace it").click()
    expect(page.get_by_text("Applied b.txt")).to_be_visible()
    assert (root / "b.txt").read_text() == "theirs\n"


def test_after_a_stop_the_chat_stands_out_and_its_changes_can_be_applied(server, chat, root, visit):
    chat.propose(root / "a.txt", OLD, NEW)
    chat.propose(root / "b.txt", None, "b\n")
    server.stop()
    server.start()
    page = visit(server)
    page.get_by_role("main").get_by_role("link", name="Cut off by a restart").click()
    expect(page.get_by_text("2 changes expired at a restart")).to_be_visible()
    button(page, "Show what expired").click()
    expect(button(page, "Accept all")).to_be_enabled()
    card(page).dispatch_event("keydown", {"key": "A"})  # with Caps Lock on
    card(page).evaluate(
        """card => [..."what"].forEach(  // a word that was meant for the composer
            (key) => card.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true })))"""
    )
    page.get_by_label("Keep hunk 2").uncheck()
    button(page, "Apply 2 of 3").click()
    ready(page, "b.txt")
    button(page, "Apply").click()
    expect(page.get_by_role("dialog")).to_have_count(0)
    assert (root / "a.txt").read_text() == numbered(30, at5="five", at25="twenty-five")
    assert (root / "b.txt").read_text() == "b\n"
    expect(page.locator(".tool", has_text="Write").locator(".standing")).to_have_text(["Applied"] * 2)
    expect(transcript(page)).not_to_contain_text("Expired")
