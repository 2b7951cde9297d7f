"""Answering approvals in the page, checked on disk."""

import random

import pytest
from playwright.sync_api import expect

from tests.support.model import Reply, call
from tests.ui.web.driving import button, card, composer, numbered, ready, say, transcript

OLD = numbered(60)
NEW = numbered(60, at5="line five", at30="line thirty", at55="line fifty-five")


@pytest.mark.parametrize(("browser", "width"), [("firefox", 1440), ("chromium", 390)], indirect=["browser"])
def test_keeping_some_hunks_lands_exactly_those(server, chat, root, visit, width):
    pending = chat.propose(root / "a.txt", OLD, NEW)
    page = visit(server, chat, width=width)
    page.get_by_label("Keep hunk 2").uncheck()
    page.get_by_label("Note for the agent").fill("thirty stays a number")
    assert page.evaluate("document.querySelector('.root').scrollWidth") <= width
    assert (root / "a.txt").read_text() == OLD
    button(page, "Accept 2 of 3").click()
    assert "thirty stays a number" in chat.outcome(pending["op"])["text"]
    assert (root / "a.txt").read_text() == numbered(60, at5="line five", at55="line fifty-five")
    expect(transcript(page)).to_contain_text("Kept 2 of 3 hunks")


def test_the_diff_marks_words_colours_code_unfolds_and_splits(server, chat, root, visit):
    rest = "".join(f"x{n} = {n}\n" for n in range(100))
    chat.propose(root / "a.py", f"total = price * count\n{rest}", f"# why\ntotal = price * amount\n{rest}")
    page = visit(server)
    expect(page.locator(".removed mark")).to_have_text(["count"])
    expect(page.locator(".added mark")).to_have_text(["amount"])
    expect(page.locator(".syntax-comment")).to_have_text("# why")
    expect(card(page)).not_to_contain_text("x22 = 22")
    button(page, "Show the next 20 lines").click()
    expect(card(page)).to_contain_text("x22 = 22")
    expect(button(page, "Show 77 unchanged lines")).to_be_attached()
    button(page, "Side by side").click()
    expect(page.locator(".pair").first.locator(".code")).to_have_text(["total = price * count", "# why"])


def test_an_unfolded_diff_shows_both_files_exactly(server, chat, root, visit):
    rng = random.Random(1)
    pairs = [("a\n", "new\na\n"), ("a\nb\n", "a\n"), ("a\n", ""), ("", "a\n"), ("\n\n", "\n")]
    for _ in range(5):
        lines = numbered(25).splitlines(keepends=True)
        changed = [rng.choice([line] * 9 + ["", f"x {line}", f"{line}more\n"]) for line in lines]
        pairs.append(("".join(lines), "".join(changed)))
    for n, (old, new) in enumerate(pairs):
        chat.propose(root / f"{n}.txt", old, new)
    page = visit(server)
    read = """([lines, column]) => [...document.querySelectorAll(lines)].map((line) =>
        `${[...line.querySelectorAll(".number")].at(column).dataset.number} ${line.lastChild.textContent}`)"""
    for n, texts in enumerate(pairs):
        expect(page.get_by_role("article", name=f"{n}.txt").locator(".line").first).to_be_attached()
        while page.locator(".fold .all").count():
            page.locator(".fold .all").first.dispatch_event("click")
        expected = [[f"{at} {line}" for at, line in enumerate(text.splitlines(), 1)] for text in texts]
        unified = [".line:not(.added)", 0], [".line:not(.removed)", -1]
        split = [".pair > :first-child:not(.none)", 0], [".pair > :last-child:not(.none)", 0]
        for sides in (unified, split):
            assert [page.evaluate(read, side) for side in sides] == expected
            page.keyboard.press("s")
        page.keyboard.press("n")


def test_the_whole_review_works_from_the_keyboard(server, chat, root, visit):
    first = chat.propose(root / "a.txt", OLD, NEW)
    second = chat.propose(root / "b.txt", None, "b\n")
    third = chat.propose(root / "c.txt", None, "c\n")
    page = visit(server)
    keys = page.keyboard
    ready(page, "a.txt")
    keys.type("jjxkkx")
    expect(button(page, "Accept 1 of 3")).to_be_visible()
    keys.press("a")
    chat.outcome(first["op"])
    assert (root / "a.txt").read_text() == numbered(60, at30="line thirty")
    expect(page.get_by_text("Applied a.txt")).to_be_visible()
    keys.press("u")
    expect(page.get_by_text("Undid 1 change")).to_be_visible()
    assert (root / "a.txt").read_text() == OLD

    keys.press("n")
    ready(page, "c.txt")
    keys.type("ma rather bad name")
    keys.press("Escape")
    keys.press("r")
    outcome = chat.outcome(third["op"])
    assert (outcome["status"], outcome["note"]) == ("rejected", "a rather bad name")

    ready(page, "b.txt")
    keys.type("emine ")
    keys.press("Control+Enter")
    chat.outcome(second["op"])
    assert (root / "b.txt").read_text() == "mine b\n"
    expect(page.get_by_text("Nothing waits for you")).to_be_visible()


def test_typing_in_a_chat_never_answers(server, chat, root, visit):
    page = visit(server, chat, before=lambda page: page.clock.install())
    expect(composer(page)).to_be_focused()
    pending = chat.propose(root / "a.txt", None, "a\n")
    ready(page, "a.txt")
    page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 5)
    page.keyboard.type("a rat")
    transcript(page).focus()
    page.keyboard.type("vary it a bit")
    page.clock.resume()
    expect(composer(page)).to_have_value("a rat")
    page.reload()
    ready(page, "a.txt")
    expect(composer(page)).to_be_focused()
    page.keyboard.press("Escape")
    page.keyboard.press("r")
    assert chat.outcome(pending["op"])["status"] == "rejected"


def test_a_double_click_does_not_answer_the_next_approval(server, chat, root, visit):
    first = chat.propose(root / "a.txt", None, "a\n")
    second = chat.stage("run_shell", command="true")
    page = visit(server, before=lambda page: page.clock.install())
    ready(page, "a.txt")
    page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 5)
    page.keyboard.press("a")
    chat.outcome(first["op"])
    expect(page.get_by_text("Applied a.txt")).to_be_visible()
    page.clock.run_for(50)
    expect(button(page, "Run")).to_be_visible()
    page.keyboard.press("a")
    page.clock.resume()
    button(page, "Reject").click()
    assert chat.outcome(second["op"])["status"] == "rejected"


def test_a_slow_double_click_does_not_answer_the_next_approval(server, chat, root, visit):
    chat.propose(root / "a.txt", None, "a\n")
    second = chat.propose(root / "b.txt", None, "b\n")
    page = visit(server)
    ready(page, "a.txt")
    button(page, "Accept").click()
    ready(page, "b.txt")
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    page.keyboard.press("r")
    assert chat.outcome(second["op"])["status"] == "rejected"


def test_finishing_a_note_does_not_accept_the_approval_that_took_its_place(server, chat, root, visit):
    first = chat.propose(root / "a.txt", None, "a\n")
    second = chat.propose(root / "b.txt", None, "b\n")
    page = visit(server)
    ready(page, "a.txt")
    page.get_by_label("Note for the agent").fill("looks")
    chat.call("op.cancel", op=first["op"])
    ready(page, "b.txt")
    page.keyboard.type(" great")
    page.keyboard.press("Control+Enter")
    expect(page.get_by_text("Nothing was accepted")).to_be_visible()
    assert not (root / "b.txt").exists()
    for key in ("Escape", "m", "Control+Enter"):
        page.keyboard.press(key)
    assert chat.outcome(second["op"])["status"] == "ok"


@pytest.mark.parametrize("key", ["a", "Shift+A"])
def test_what_lands_is_what_this_tab_shows(server, chat, root, visit, key):
    first = chat.propose(root / "a.txt", None, "a\n")
    chat.propose(root / "b.txt", None, "b\n")
    page = visit(server)
    other = page.context.new_page()
    other.goto(page.url)
    for tab, text in ((page, "mine\n"), (other, "other\n")):
        button(tab, "Edit").click()
        tab.get_by_label("Text to accept").fill(text)
    page.wait_for_function("() => Object.values(localStorage).some((value) => value.includes('other'))")
    ready(page, "a.txt")
    expect(button(page, "Accept all")).to_be_enabled()
    page.keyboard.press("Escape")
    page.keyboard.press(key)
    chat.outcome(first["op"])
    assert (root / "a.txt").read_text() == "mine\n"


def test_blank_space_cannot_push_part_of_a_command_out_of_view(server, chat, visit):
    chat.stage("run_shell", command="echo a" + "\n" * 80 + "echo b;" + " " * 5000 + "echo c")
    page = visit(server, width=390)
    shown = "echo a\n<80 blank characters>\necho b; <5,000 blank characters> echo c"
    expect(card(page).locator("pre")).to_have_js_property("textContent", shown)
    expect(card(page).locator("pre")).to_be_in_viewport(ratio=1)


def test_accepting_all_flags_remarks_and_names_each_conflict(server, chat, root, visit):
    for name in ("a.txt", ".env"):
        chat.propose(root / name, None, "theirs\n")
        (root / name).write_text("mine\n")
    page = visit(server)
    expect(page.get_by_role("group", name="Waiting").get_by_role("img")).to_have_accessible_name(
        "It is a credential file."
    )
    button(page, "Accept all").click()
    for name in ("a.txt: ", ".env: "):
        expect(page.get_by_role("alert").filter(has_text="not applied")).to_contain_text(name)


def test_an_edit_builds_on_the_kept_hunks_and_keeps_line_endings(server, chat, root, visit):
    (root / "a.txt").write_bytes(b"a\r\nb\r\nc\nd\r\ne")
    chat.tool("read_file", path="a.txt")
    edits = [{"old_text": "a", "new_text": "A"}, {"old_text": "d", "new_text": "D"}]
    pending = chat.stage("edit_file", path="a.txt", edits=edits)
    page = visit(server)
    page.get_by_label("Keep hunk 1").uncheck()
    button(page, "Edit").click()
    expect(page.get_by_label("Text to accept")).to_have_value("a\nb\nc\nD\ne")
    page.get_by_label("Text to accept").fill("a\nnew\nb\nc\nD\ne")
    page.reload()
    button(page, "Accept my edit").click()
    chat.outcome(pending["op"])
    assert (root / "a.txt").read_bytes() == b"a\r\nnew\r\nb\r\nc\nD\r\ne"


def test_accept_all_spans_chats_and_respects_dropped_hunks(server, chat, root, visit):
    other = chat.program.chat(title="Other")
    chat.propose(root / "a.txt", OLD, NEW)
    other.propose(root / "b.txt", None, "b\n")
    other.propose(root / "c.txt", None, "c\n")
    page = visit(server)
    expect(page).to_have_title("(3) Inbox · Stagedoor")
    page.get_by_label("Keep hunk 1").uncheck()
    button(page, "Accept all").click()
    expect(page.get_by_text("Applied 3 changes")).to_be_visible()
    assert (root / "a.txt").read_text() == NEW.replace("line five", "line 5")
    assert (root / "b.txt").read_text() + (root / "c.txt").read_text() == "b\nc\n"
    expect(page).to_have_title("Inbox · Stagedoor")

    rejected = [other.propose(root / name, None, "x\n") for name in ("d.txt", "e.txt")]
    button(page, "Reject all").click()
    assert [other.outcome(pending["op"])["status"] for pending in rejected] == ["rejected"] * 2


def test_on_a_phone_names_can_be_read_and_all_can_be_accepted(server, chat, root, visit):
    for name in ("a", "a_long_name_for_a_file.txt"):
        chat.propose(root / name, None, "x\n")
    page = visit(server, width=390, is_mobile=True, has_touch=True)
    button(page, "Next approval").tap()
    expect(button(page, "2 of 2 waiting")).to_be_visible()
    button(page, "Accept all").tap()
    expect(page.get_by_text("Applied 2 changes")).to_be_visible()
    button(page, "Show the chats").tap()
    page.get_by_role("link", name="Tidy up").tap()
    expect(transcript(page).locator(".standing")).to_have_text(["Applied"] * 2)
    assert page.locator("summary .name").last.bounding_box()["width"] > 100
    assert page.get_by_role("heading", name="Tidy up").bounding_box()["width"] > 150


def test_undo_from_the_transcript_and_from_the_list_of_changes(server, connect, root, visit):
    chat = connect(server).chat(mode="auto")
    for name in "abc":
        chat.tool("write_file", path=name, content="x\n")
    page = visit(server, chat)
    button(transcript(page), "Undo").first.click()
    expect(transcript(page).get_by_text("Undone")).to_be_visible()
    assert sorted(path.name for path in root.iterdir()) == ["b", "c"]
    button(page, "Changes").click()
    button(page, "Undo from here").click()
    button(page.get_by_role("dialog", name="Undo 2 changes?"), "Undo").click()
    expect(page.get_by_role("dialog", name="Applied changes").get_by_text("Undone")).to_have_count(3)
    assert not list(root.iterdir())


def test_always_allow_stores_a_rule_that_settings_can_remove(server, chat, visit):
    pending = chat.stage("run_shell", command="echo one")
    page = visit(server, chat)
    button(page, "Always allow").click()
    assert chat.outcome(pending["op"])["stdout"] == "one\n"
    assert chat.tool("run_shell", command="echo one")["status"] == "ok"
    expect(page.get_by_role("group", name="Output")).to_have_text(["one", "one"])
    button(page, "Settings and rules").click()
    page.get_by_role("button", name="Remove echo").click()
    expect(page.get_by_role("dialog")).to_contain_text("None.")
    assert chat.program.call("rule.list")["rules"] == []


def test_trusting_a_turn_lets_its_further_writes_through(agent_server, agent_chat, model, root, visit):
    model.script(*(Reply(calls=[call("write_file", path=name, content="x\n")]) for name in "ab"))
    model.script(Reply("Both written."))
    page = visit(agent_server, agent_chat)
    say(page, "write two files")
    button(page, "Accept, trust this turn").click()
    expect(transcript(page)).to_contain_text("Both written.")
    assert (root / "b").read_text() == "x\n"


def test_a_childs_approval_is_answered_from_its_parent(agent_server, agent_chat, model, root, visit):
    model.script(Reply(calls=[call("delegate", task="Write the file")]))
    model.script(
        Reply(calls=[call("write_file", path="a", content="x\n")]), Reply("Wrote."), Reply("All done.")
    )
    page = visit(agent_server, agent_chat)
    say(page, "delegate it")
    ready(page, "a")
    expect(page).to_have_title("(1) Talk · Stagedoor")
    button(page, "Accept").click()
    expect(transcript(page)).to_contain_text("All done.")
    assert (root / "a").read_text() == "x\n"
    page.get_by_role("link", name="Open the child chat").click()
    expect(transcript(page)).to_contain_text("Wrote.")


def test_what_a_command_wrote_is_reviewed_and_a_picture_is_shown(server, chat, root, visit):
    gif = r"GIF89a\1\0\1\0\200\0\0\0\0\0\377\377\377,\0\0\0\0\1\0\1\0\0\2\2D\1\0;"
    pending = chat.stage("run_shell", command=f"printf '{gif}' > dot.gif")
    page = visit(server, chat)
    button(page, "Run").click()
    expect(card(page).get_by_role("img", name="After")).to_have_js_property("naturalWidth", 1)
    assert not (root / "dot.gif").exists()
    button(page, "Accept").click()
    chat.outcome(pending["op"])
    assert (root / "dot.gif").read_bytes().startswith(b"GIF89a")
    expect(transcript(page).locator(".file")).to_have_text("dot.gifApplied")


def test_the_modes_promise_only_what_the_protection_gives(serve, connect, visit):
    server = serve('[view]\nkind = "none"\n')
    chat = connect(server).chat(mode="sandboxed")
    assert chat.stage("run_shell", command="true")["kind"] == "command"
    page = visit(server, chat)
    button(page, "Sandboxed").click()
    expect(page.get_by_role("dialog")).to_contain_text("What a command writes lands unreviewed")
    expect(page.get_by_role("dialog")).to_contain_text("The same as supervised here")


@pytest.mark.parametrize("merge", [{"hunks": [0]}, {"text": "theirs\n"}])
def test_an_edit_is_offered_back_when_someone_else_amends_the_change(server, chat, root, visit, merge):
    pending = chat.propose(root / "a.txt", OLD, NEW)
    page = visit(server)
    button(page, "Edit").click()
    page.get_by_label("Text to accept").fill("precious\n")
    chat.call("pending.resolve", id=pending["id"], action="accept", **merge)
    button(page, "Show my text").click()
    expect(page.get_by_role("textbox", name="Your edit of a.txt")).to_have_value("precious\n")


def test_an_edit_that_another_tab_sent_is_not_called_lost(server, chat, root, visit):
    chat.propose(root / "a.txt", OLD, NEW)
    page = visit(server)
    other = page.context.new_page()
    other.goto(page.url)
    ready(other, "a.txt")
    button(page, "Edit").click()
    page.get_by_label("Text to accept").fill("mine\n")
    button(page, "Accept my edit").click()
    for tab in (page, other):
        expect(tab.get_by_text("Nothing waits for you")).to_be_visible()
        expect(tab.get_by_role("alert")).to_have_count(0)


def test_the_list_of_changes_reaches_the_oldest_however_small_a_page_is(serve, connect, visit):
    server = serve("[limits]\npage_items = 2\n")
    chat = connect(server).chat(mode="auto")
    for name in "abc":
        chat.tool("write_file", path=name, content="x\n")
    page = visit(server, chat)
    button(page, "Changes").click()
    button(page, "Show older").click()
    expect(page.get_by_role("dialog").locator(".name")).to_have_text(["c", "b", "a"])
