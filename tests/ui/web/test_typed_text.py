"""What a person typed is never lost, and a double press acts once."""

from playwright.sync_api import expect

from tests.support.model import Gate, Reply
from tests.ui.web.driving import button, card, numbered, ready, say, transcript


def kept_texts(page):
    button(page, "Text that you typed").click()
    texts = page.get_by_role("dialog").get_by_role("textbox")
    expect(texts.first).to_be_visible()
    values = [text.input_value() for text in texts.all()]
    button(page, "Close").click()
    return values


def test_no_single_press_loses_an_edit(server, chat, root, visit):
    chat.propose(root / "a.txt", "if x:\n  old\n", "if x:\n  new\n")
    page = visit(server)
    other = page.context.new_page()
    other.goto(page.url)
    ready(other, "a.txt")
    editor = page.get_by_label("Text to accept")
    button(page, "Edit").click()
    page.keyboard.press("Tab")
    expect(editor).to_have_value("if x:\n    new\n")
    button(page, "Back to the diff").click()
    expect(card(page).locator(".line.removed")).to_contain_text("old")
    button(page, "Back to my edit").click()
    button(page, "Discard my edit").click()
    assert kept_texts(page) == ["if x:\n    new\n"]

    button(page, "Edit").click()
    editor.fill("answered in another tab\n")
    other.wait_for_function("() => Object.values(localStorage).some((value) => value.includes('another'))")
    button(other, "Accept").click()
    expect(other.get_by_text("Applied a.txt")).to_be_visible()
    assert (root / "a.txt").read_text() == "if x:\n  new\n"
    other.close()

    for name in "bc":
        chat.propose(root / name, None, "x\n")
    ready(page, "b")
    button(page, "Edit").click()
    editor.fill("rejected with all\n")
    button(page, "Reject all").click()
    expect(card(page)).to_have_count(0)

    pending = chat.propose(root / "d", None, "x\n")
    button(page, "Edit").click()
    editor.fill("cancelled\n")
    chat.call("op.cancel", op=pending["op"])
    expect(page.get_by_text("Your edit did not land")).to_be_visible()
    page.reload()
    assert kept_texts(page)[:3] == ["cancelled\n", "rejected with all\n", "answered in another tab\n"]


def test_a_double_press_acts_once_in_every_list(agent_server, agent_chat, model, root, visit):
    chat = agent_chat
    for command in ("echo one", "true"):
        chat.call(
            "pending.resolve", id=chat.stage("run_shell", command=command)["id"], action="accept", always=True
        )
    chat.call("chat.set_mode", mode="auto")
    for name in "abc":
        chat.tool("write_file", path=name, content="x\n")
    model.script(Reply("Busy", hold=Gate()))
    page = visit(agent_server, chat)
    say(page, "begin")
    expect(transcript(page)).to_contain_text("Busy")
    for text in ("first", "second"):
        chat.call("input.send", text=text, route="queue")

    def press_twice(control, gone):
        control.click()
        expect(gone).to_have_count(0)
        page.mouse.down(click_count=2)
        page.mouse.up(click_count=2)

    queue = page.get_by_role("list", name="Queue")
    expect(queue).to_contain_text("second")
    press_twice(button(queue, "Remove the message").last, queue.get_by_text("second"))
    button(page, "Changes").click()
    press_twice(button(page, "Undo c"), button(page, "Undo c"))
    button(page, "Close").click()
    button(page, "Settings and rules").click()
    remove = page.get_by_role("button", name="Remove echo")
    press_twice(remove, remove)
    button(page, "Close").click()

    assert kept_texts(page) == ["second"]
    assert [message["text"] for message in chat.call("queue.list")["queue"]] == ["first"]
    assert sorted(path.name for path in root.iterdir()) == ["a", "b"]
    assert len(chat.program.call("rule.list")["rules"]) == 1


def test_settings_save_what_they_show_and_x_drops_only_what_is_in_view(server, chat, root, visit):
    chat.propose(root / "a.txt", numbered(400), numbered(400, **{f"at{n}": "x" for n in range(1, 400, 10)}))
    page = visit(server, chat)
    diff = page.get_by_role("group", name="Diff")
    diff.evaluate("element => element.scrollTop = element.scrollHeight")
    expect(page.get_by_label("Keep hunk 40")).to_be_attached()
    diff.press("x")
    expect(diff.locator(".head.current, .line.current").first).to_be_attached()
    expect(button(page, "Accept")).to_be_visible()
    diff.press("x")
    expect(diff.locator(".line.dropped").last).to_be_in_viewport()

    button(page, "Chat settings").click()
    chat.call("chat.set_mode", mode="auto")
    expect(page.get_by_role("radio", name="Auto")).to_be_checked()
    page.get_by_role("radio", name="Supervised").check()
    page.get_by_label("Title").fill("  ")
    button(page, "Save").click()
    expect(page.get_by_label("Title")).to_have_js_property("validationMessage", "A title cannot be blank.")
    page.get_by_label("Title").fill("Named")
    button(page, "Save").click()
    expect(page.get_by_role("dialog")).to_have_count(0)
    info = chat.call("chat.watch")["info"]
    assert (info["title"], info["mode"]) == ("Named", "supervised")
