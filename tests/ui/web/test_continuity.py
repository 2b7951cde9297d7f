"""Signing in, several clients at once, reloads and restarts."""

import pytest
from playwright.sync_api import expect

from tests.support.model import Gate, Reply
from tests.support.server import wait_until
from tests.ui.web.driving import button, card, composer, numbered, ready, say, transcript
from tests.ui.web.relay import Proxy


def test_two_pages_and_a_terminal_share_one_chat(server, chat, root, visit):
    desk, phone = visit(server, chat), visit(server, width=390)
    first = chat.propose(root / "a.txt", None, "a\n")
    for page in (desk, phone):
        ready(page, "a.txt")
    assert "a.txt" in server.cli("pending").stdout
    assert server.cli("accept", first["id"]).returncode == 0
    for page in (desk, phone):
        expect(card(page)).to_have_count(0)
    assert (root / "a.txt").read_text() == "a\n"

    second = chat.propose(root / "b.txt", None, "b\n")
    ready(desk, "b.txt")
    button(phone, "Reject").click()
    expect(card(desk)).to_have_count(0)
    expect(transcript(desk).locator(".standing")).to_have_text(["Applied", "Rejected"])
    assert chat.outcome(second["op"])["status"] == "rejected"
    assert "b.txt" not in server.cli("pending").stdout


def test_a_reload_keeps_the_approval_the_choices_and_the_draft(server, chat, root, visit):
    pending = chat.propose(root / "a.txt", numbered(9), numbered(9, at1="one", at9="nine"))
    page = visit(server, chat)
    page.get_by_label("Keep hunk 1").uncheck()
    page.get_by_label("Note for the agent").fill("half")
    composer(page).fill("not yet sent")
    assert server.token not in page.url
    page.reload()
    expect(page.get_by_label("Keep hunk 1")).not_to_be_checked()
    expect(page.get_by_label("Note for the agent")).to_have_value("half")
    expect(composer(page)).to_have_value("not yet sent")
    expect(transcript(page).get_by_text("Waiting for you")).to_have_count(1)
    button(page, "Accept 1 of 2").click()
    chat.outcome(pending["op"])
    assert (root / "a.txt").read_text() == numbered(9, at9="nine")


def test_a_reload_in_mid_answer_shows_each_word_once(agent_server, agent_chat, model, visit):
    gate = Gate()
    model.script(Reply("So **far** so good", hold=gate))
    page = visit(agent_server, agent_chat)
    say(page, "hello")
    expect(transcript(page).locator("strong")).to_have_text("far")
    page.reload()
    expect(page.locator(".markdown")).to_have_text(["So far so good"])
    gate.open()
    expect(button(page, "Stop")).to_be_hidden()
    expect(page.locator(".message, .markdown")).to_have_text(["You:hello", "So far so good"])


@pytest.mark.parametrize("end", ["stop", "kill"])
def test_a_restart_loses_nothing_and_repeats_nothing(agent_server, agent_chat, model, root, visit, end):
    model.script(Reply("First answer."), Reply("Second answer."))
    page = visit(agent_server, agent_chat)
    say(page, "one")
    expect(transcript(page)).to_contain_text("First answer.")
    agent_chat.propose(root / "a.txt", None, "proposed text\n")
    ready(page, "a.txt")
    composer(page).fill("two")

    getattr(agent_server, end)()
    expect(page.get_by_text("Reconnecting…")).to_be_visible()
    expect(button(page, "Send")).to_be_disabled()
    agent_server.start()
    expect(page.get_by_text("Reconnecting…")).to_be_hidden()

    expect(card(page)).to_have_count(0)
    expect(page).to_have_title("Talk · Stagedoor")
    button(page, "Send").click()
    texts = ["You:one", "First answer.", "You:two", "Second answer."]
    expect(page.locator(".message, .markdown")).to_have_text(texts)
    button(page, "Show the proposal").click()
    expect(page.get_by_role("dialog")).to_contain_text("proposed text")
    assert not (root / "a.txt").exists()


@pytest.fixture
def proxy(agent_server):
    with Proxy(agent_server) as proxy:
        yield proxy


def test_under_a_prefix_a_message_whose_answer_was_lost_is_sent_once(proxy, agent_chat, model, visit):
    model.script(Reply("Heard *you*."))
    page = visit(None, link=f"{proxy.link}&chat={agent_chat.id}")
    expect(composer(page)).to_be_focused()
    proxy.deaf = True
    say(page, "only once")
    wait_until(lambda: model.requests)
    expect(page.get_by_role("list", name="Queue")).to_contain_text("Sending…")
    proxy.cut()
    expect(page.get_by_role("list", name="Queue")).to_be_hidden()
    expect(page.locator(".message, .markdown")).to_have_text(["You:only once", "Heard you."])
    assert len(model.requests) == 1
    assert not proxy.strays


def test_a_connection_that_died_in_sleep_is_noticed_and_caught_up(proxy, agent_chat, root, visit):
    page = visit(None, link=f"{proxy.link}&chat={agent_chat.id}", before=lambda page: page.clock.install())
    agent_chat.propose(root / "a.txt", None, "a\n")
    ready(page, "a.txt")
    proxy.deaf = True
    agent_chat.call("pending.resolve_all", action="accept")
    agent_chat.propose(root / "b.txt", None, "b\n")
    page.clock.run_for(31_000)
    expect(page.get_by_text("Reconnecting…")).to_be_visible()
    expect(button(page, "Accept")).to_be_disabled()
    proxy.cut()
    ready(page, "b.txt")
    expect(transcript(page).locator(".standing")).to_have_text(["Applied", "Waiting for you"])


def test_a_page_that_missed_what_is_no_longer_kept_starts_afresh(serve, connect, root, visit):
    server = serve("[limits]\nretention_days = 0.000001\nretention_check_seconds = 0.05\n")
    chat = connect(server).chat()
    with Proxy(server) as proxy:
        page = visit(None, link=f"{proxy.link}&chat={chat.id}")
        expect(composer(page)).to_be_focused()
        proxy.deaf = True
        chat.tool("list_directory")
        chat.propose(root / "a.txt", None, "a\n")
        wait_until(lambda: chat.call("chat.events", limit=100)["events"][0]["seq"] > 2)
        proxy.cut()
        ready(page, "a.txt")
        expect(transcript(page).locator(".verb")).to_have_text(["Write"])


def test_only_a_token_that_works_is_kept_and_signing_out_drops_all(server, chat, visit):
    page = visit(server, chat)
    composer(page).fill("kept")
    button(page, "Chat settings").click()
    token = chat.program.call("token.rotate", which="token")["token"]
    expect(page.get_by_role("alert")).to_contain_text("rotated")
    expect(page.get_by_role("dialog")).to_have_count(0)
    assert "Tidy up" not in page.title()
    for given, refusal in ((server.agent_token, "agent token"), (f"{server.http}/#token={token}", None)):
        page.get_by_label("Link or token").fill(given)
        button(page, "Sign in").click()
        if refusal:
            expect(page.get_by_role("alert")).to_contain_text(refusal)
    expect(button(page, "Send")).to_be_enabled()
    expect(composer(page)).to_have_value("kept")

    other = page.context.new_page()
    other.goto(f"{server.http}/#token={server.token}&chat={chat.id}")
    expect(other.get_by_text("This link's token was not used")).to_be_visible()
    expect(button(other, "Send")).to_be_enabled()

    button(page, "Settings and rules").click()
    button(page, "Sign out").click()
    button(page.get_by_role("dialog", name="Sign out?"), "Sign out").click()
    expect(other.get_by_role("heading", name="Sign in")).to_be_visible()
    other.wait_for_function("() => !document.title.includes('Tidy up') && document.readyState == 'complete'")
    server.kill()
    other.get_by_label("Link or token").fill("anything")
    button(other, "Sign in").click()
    expect(other.get_by_role("alert")).to_contain_text("does not answer")
    assert "Tidy up" not in other.content()


def test_an_edit_whose_answer_was_lost_is_said_to_have_landed(proxy, agent_chat, root, visit):
    pending = agent_chat.propose(root / "a.txt", "old\n", "new\n")
    page = visit(None, link=proxy.link)
    button(page, "Edit").click()
    page.get_by_label("Text to accept").fill("mine\n")
    proxy.deaf_after = b'"old_text"'  # the page reads the proposal once more, and then answers
    button(page, "Accept my edit").click()
    agent_chat.outcome(pending["op"])
    proxy.cut()
    expect(page.get_by_text("Applied a.txt")).to_be_visible()
    expect(page.get_by_role("alert")).to_have_count(0)
    assert (root / "a.txt").read_text() == "mine\n"


def test_a_page_in_the_background_notifies(server, chat, connect, root, visit):
    record = """
        window.shown = [];
        document.hasFocus = () => false;
        window.Notification = class extends Notification {
            static permission = "granted"; // the headless shell says "denied", whatever it was granted
            constructor(title, options) { super(title, options); shown.push([title, options.body]); }
        };
    """
    page = visit(server, permissions=["notifications"], before=lambda page: page.add_init_script(record))
    expect(page.get_by_text("Nothing waits for you")).to_be_visible()
    chat.propose(root / "a.txt", None, "a\n")
    assert wait_until(lambda: page.evaluate("shown")) == [["Tidy up waits for you", "Review a.txt"]]

    (root / "old.txt").write_text("moved\n")
    connect(server).chat(mode="sandboxed").start("run_shell", command="mv old.txt new.txt")
    ((_, of_the_move),) = wait_until(lambda: page.evaluate("shown.slice(1)"))
    assert of_the_move == "Review new.txt"
