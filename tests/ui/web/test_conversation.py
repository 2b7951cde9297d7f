"""The chat list, the composer, the queue and the transcript."""

import pytest
from playwright.sync_api import expect

from stagedoor.actors.agent.builtin.sample import create_sample
from tests.support.model import Failure, Gate, Reply, call
from tests.support.server import wait_until
from tests.ui.web.driving import button, composer, say, transcript

GIVE_FILE = """(element, [kind, name, text]) => {
    const data = new DataTransfer();
    data.items.add(new File([text], name));
    const init = { bubbles: true, cancelable: true, dataTransfer: data, clipboardData: data };
    element.dispatchEvent(kind === "drop" ? new DragEvent(kind, init) : new ClipboardEvent(kind, init));
}"""


def test_a_new_chat_takes_its_workspace_agent_and_mode(serve, model, root, tmp_path, connect, visit):
    (tmp_path / "second").mkdir()
    server = serve(model.config() + model.config(name="other"), roots=[root, tmp_path / "second"])
    page = visit(server)
    button(page.get_by_role("main"), "New chat").click()
    page.get_by_label("Workspace").select_option("second")
    page.get_by_label("Agent", exact=True).select_option("other")
    expect(page.get_by_role("radio", name="Sandboxed")).to_be_checked()
    button(page, "Create chat").click()
    expect(composer(page)).to_be_focused()
    program = connect(server)
    (info,) = program.call("chat.list")["chats"]
    assert (info["workspace"], info["agent"], info["mode"]) == ("second", "other", "sandboxed")
    assert (info["draft"], info["network"]) == ({"files": 0}, "ask")

    button(page, "Chat settings").click()
    page.get_by_label("Title").fill("Renamed")
    page.get_by_role("radio", name="Auto").check()
    button(page, "Save").click()
    expect(page.get_by_role("heading", name="Renamed")).to_be_visible()
    button(page, "Auto").click()
    button(page, "Delete chat").click()
    button(page, "Delete").click()
    expect(page.get_by_text("No chats yet.")).to_be_visible()
    assert program.call("chat.list")["chats"] == []


@pytest.mark.parametrize(
    ("way", "answer"), [("Review each step", "Accept"), ("Let it finish, then review", "Accept file")]
)
def test_one_press_takes_a_newcomer_to_the_demos_review(serve, root, visit, way, answer):
    create_sample(root)
    page = visit(serve('[agents.demo]\nkind = "scripted"\n'))
    button(page, way).click()
    expect(button(page, answer)).to_be_enabled()
    expect(page.locator(".heading")).to_contain_text("(scripted)")


def test_a_chat_shows_the_protection_that_it_has(serve, connect, visit):
    server = serve('[view]\nkind = "copy"\nconfine = false\n[server]\npath_guard = false\n')
    chat = connect(server).chat()
    page = visit(server, chat, width=390)
    button(page, "Not confined, no path guard").click()
    expect(page.get_by_role("dialog")).to_contain_text(chat.call("chat.watch")["protection"]["summary"][1:])


def test_the_list_tells_the_four_states_apart(agent_server, agent_chat, model, root, visit):
    page = visit(agent_server)
    failed, working, waiting = (agent_chat.program.chat(agent="model", title=title) for title in "ABC")
    model.script(Failure(400, "no such model"), Reply("Hm", hold=Gate()))
    failed.outcome(failed.call("input.send", text="go")["op"])
    working.call("input.send", text="go")
    waiting.propose(root / "a", None, "a")
    states = ["Waiting for you", "Failed", "Working", "Idle"]
    expect(page.get_by_role("navigation").locator(".status")).to_have_text(states)
    page.keyboard.type("]]")
    expect(transcript(page)).to_contain_text("no such model")


def test_the_route_shows_before_sending_and_the_queue_can_be_changed(agent_server, agent_chat, model, visit):
    gate = Gate()
    model.script(Reply("Busy", hold=gate))
    page = visit(agent_server, agent_chat)
    route, queue = page.get_by_label("What sending does"), page.get_by_role("list", name="Queue")
    composer(page).fill("begin")
    expect(route).to_have_text("Starts a turn")
    composer(page).press("Enter")
    expect(transcript(page)).to_contain_text("Busy")
    for text, words in [("$ ls", "real folder"), ("stop", "Interrupts"), ("use tabs", "Steers")]:
        composer(page).fill(text)
        expect(route).to_contain_text(words)
    for text in ("first", "second", "third"):
        page.get_by_label("Route").select_option("queue")
        say(page, text)
    expect(button(queue, "Edit the message")).to_have_count(3)
    button(queue, "Remove the message").first.click()
    expect(queue).not_to_contain_text("first")
    button(queue, "Edit the message").first.click()
    page.get_by_label("Text", exact=True).fill("second, edited")
    button(page, "Save").click()
    expect(queue).to_contain_text("second, edited")

    button(page, "Stop").click()
    expect(queue).to_contain_text("paused")
    button(queue, "Deliver now").last.click()
    expect(page.locator(".message").nth(1)).to_have_text("You:third")
    wait_until(lambda: not button(page, "Stop").is_visible())
    if button(queue, "Resume").is_visible():
        button(queue, "Resume").click()
    expect(page.locator(".message")).to_have_text(["You:begin", "You:third", "You:second, edited"])


def test_cancelling_stays_until_the_true_outcome(serve, connect, root, visit):
    server = serve("[limits]\nkill_grace_seconds = 30\n")
    page = visit(server, connect(server).chat())
    say(page, r"$ trap '' TERM; printf '\033[31mstarted\033[0m\n'; until [ -e go ]; do sleep 0.05; done")
    expect(page.get_by_role("group", name="Output")).to_have_text("started")
    button(page, "Stop").click()
    expect(transcript(page).locator(".standing")).to_have_text("Cancelling…")
    page.reload()
    expect(page.locator(".activity")).to_have_text("Cancelling…")
    (root / "go").touch()
    expect(transcript(page).locator(".standing")).to_have_text("Cancelled")
    expect(page.locator(".activity")).to_be_empty()


def test_pasted_and_dropped_files_are_chips_that_outlast_a_reload(agent_server, agent_chat, model, visit):
    page = visit(agent_server, agent_chat)
    chips = page.get_by_role("list", name="Attachments").get_by_role("listitem")
    expect(composer(page)).to_be_focused()
    composer(page).evaluate(GIVE_FILE, ["paste", "pasted.txt", "pasted words"])
    expect(chips).to_contain_text(["text"])
    transcript(page).evaluate(GIVE_FILE, ["drop", "dropped.txt", "dropped words"])
    expect(chips).to_contain_text(["text", "text"])
    page.locator("[type=file]").set_input_files({"name": ".env", "mimeType": "", "buffer": b"KEY=hush\n"})
    expect(chips.last).to_contain_text("not sent")
    page.reload()
    button(page, "Remove .env").click()
    say(page, "see these")
    expect(page.locator(".message .name")).to_have_text(["pasted.txt", "dropped.txt"])
    expect(chips).to_have_count(0)
    sent = wait_until(lambda: model.requests)[0].text
    assert "pasted words" in sent and "dropped words" in sent and "hush" not in sent


def test_a_refused_message_returns_to_the_composer(server, chat, visit):
    page = visit(server, chat)
    say(page, "is anyone there?")
    expect(page.get_by_role("alert")).to_contain_text("agent")
    expect(composer(page)).to_have_value("is anyone there?")


@pytest.mark.parametrize("text", ["e" * 12_000, "é" * 6000], ids=["ascii", "accents"])
def test_a_message_over_the_frame_limit_returns_to_the_composer(serve, model, connect, visit, text):
    server = serve("[limits]\nframe_bytes = 10000\n" + model.config())
    sockets = []
    page = visit(
        server,
        connect(server).chat(agent="model"),
        before=lambda page: page.on("websocket", lambda socket: sockets.append(socket)),
    )
    expect(page.get_by_role("navigation").get_by_text("Untitled chat")).to_be_visible()
    composer(page).fill(text)
    expect(page.get_by_label("What sending does")).to_contain_text("frame_bytes")
    button(page, "Send").click()
    expect(page.get_by_role("alert")).to_contain_text("frame_bytes")
    expect(composer(page)).to_have_value(text)
    assert len(sockets) == 1


def test_the_transcript_shapes_tools_and_voids_a_retried_answer(agent_server, agent_chat, model, root, visit):
    (root / "a.txt").write_text("the content\n")
    model.script(Reply("Void words", break_off=True))
    model.script(Reply("Looking.", reasoning="Let me see", calls=[call("read_file", path="a.txt")]))
    model.script(Reply("| a | b |\n|---|--:|\n| 1 | 2 |\n\n```python\nimport os\n```"))
    page = visit(agent_server, agent_chat)
    say(page, "look")
    expect(page.get_by_role("cell")).to_have_text(["1", "2"])
    expect(page.locator(".code-block .syntax-keyword")).to_have_text("import")
    expect(transcript(page)).not_to_contain_text("Void words")
    expect(transcript(page)).not_to_contain_text("the content")
    page.locator("summary", has_text="a.txt").click()
    expect(transcript(page)).to_contain_text("the content")
    expect(transcript(page)).to_contain_text('"path": "a.txt"')
    page.get_by_text("Thinking").click()
    expect(page.get_by_text("Let me see")).to_be_visible()
