"""Many chats, several workspaces, and the first minute."""

from playwright.sync_api import expect

from tests.support.model import Failure, Reply
from tests.support.server import wait_until
from tests.ui.web.driving import button, composer, ready
from tests.ui.web.relay import Proxy


def test_old_chats_that_need_a_person_are_on_top_and_any_can_be_found(serve, model, root, connect, visit):
    server = serve("[limits]\npage_items = 5\n" + model.config())
    program = connect(server)
    waiting, failed, quiet = (
        program.chat(agent="model", title=title) for title in ("Waits", "Broke", "Quiet")
    )
    model.script(Failure(400, "no such model"), Reply("Fine."))
    for chat, text in ((failed, "go"), (quiet, "mind the aardvark")):
        chat.outcome(chat.call("input.send", text=text)["op"])
    waiting.propose(root / "a", None, "a")
    for n in range(12):
        program.chat(title=f"Newer {n}")
    page = visit(server)
    rows = page.get_by_role("navigation").locator(".chat-row .title")
    expect(rows).to_have_text(["Waits", "Broke", "Newer 11", "Newer 10", "Newer 9"])
    ready(page, "a")
    expect(page.locator(".origin")).to_contain_text("Waits")
    expect(page.get_by_role("region", name="Chats that need you")).to_contain_text("Broke")
    button(page, "Show more of project").click()
    expect(rows).to_have_count(7)
    for query, found in (("aardv", ["Quiet"]), ('"broke', ["Broke"]), ("zebra", [])):
        page.get_by_label("Search chats").fill(query)
        expect(rows).to_have_text(found)
    button(page, "Dismiss Broke").click()
    expect(page.get_by_role("region", name="Chats that need you")).to_be_hidden()
    assert "needs" not in failed.call("chat.watch")["info"]


def test_a_workspace_is_added_and_a_chat_is_made_once_in_it(agent_server, tmp_path, connect, visit):
    (tmp_path / "shop").mkdir()
    with Proxy(agent_server) as proxy:
        page = visit(None, link=proxy.link)
        expect(page.get_by_text("Nothing waits for you")).to_be_visible()
        button(page, "Settings and rules").click()
        folder = page.get_by_label("A folder on the server's machine")
        folder.fill(str(tmp_path / "missing"))
        folder.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text("missing")
        folder.fill(str(tmp_path / "shop"))
        folder.press("Enter")
        expect(button(page, "Remove shop")).to_be_visible()
        expect(page.get_by_role("alert")).to_have_count(0)
        button(page, "Close").click()

        page.evaluate("location.hash = 'workspace=shop'")
        page.get_by_role("radio", name="Step by step").check()
        expect(page.get_by_role("radio", name="Supervised")).to_be_checked()
        proxy.deaf = True
        button(page, "Create chat").click()
        program = connect(agent_server)
        wait_until(lambda: program.call("chat.list")["chats"])
        proxy.cut()
        expect(page.get_by_role("navigation").locator(".chat-row")).to_have_count(1)
        button(page, "Create chat").click()
        expect(composer(page)).to_be_focused()
        (info,) = program.call("chat.list")["chats"]
        assert (info["workspace"], info["mode"], info.get("draft")) == ("shop", "supervised", None)
        expect(page.get_by_role("navigation").get_by_role("heading")).to_have_text(["shop"])


def test_with_no_agent_the_page_says_how_to_get_one_and_finds_it(serve, tmp_path, visit):
    programs = tmp_path / "bin"
    programs.mkdir()
    page = visit(serve(env={"STAGEDOOR_NO_PRESETS": "", "PATH": f"{programs}:/usr/bin:/bin"}))
    expect(page.get_by_role("list", name="Agents to get")).to_contain_text("npm install")
    button(page.get_by_role("main"), "New chat").click()
    (programs / "opencode").touch(0o755)
    expect(page.get_by_label("Agent", exact=True)).to_have_value("opencode")
    expect(page.get_by_role("radio", name="Draft").first).to_be_checked()
    expect(page.get_by_role("list", name="Agents to get")).to_have_count(0)
