"""Large diffs and long chats: all can be reached, and little is in the page at once."""

from playwright.sync_api import expect

from tests.support.server import wait_until
from tests.ui.web.driving import big, button, card, ready, transcript

MOST_ELEMENTS = 6000
TO_END = "element => element.scrollTop = element.scrollHeight"


def elements(page):
    return page.evaluate("document.querySelectorAll('*').length")


def test_a_large_diff_of_many_hunks(server, chat, root, visit):
    pending = chat.propose_by_command(root / "a.txt", big("old"), big("new", every=20))
    page = visit(server)
    ready(page, "a.txt")
    page.get_by_role("group", name="Diff").evaluate(TO_END)
    page.get_by_label("Keep hunk 5000").uncheck()
    assert elements(page) < MOST_ELEMENTS
    button(page, "Edit").click()
    page.keyboard.type("mine ")
    button(page, "Accept my edit").click()
    chat.outcome(pending["op"])
    expected = big("new", every=20).replace("099980 new", "mine 099980 old")
    assert (root / "a.txt").read_bytes() == expected.encode()


def test_one_huge_hunk_and_one_huge_line(server, chat, root, visit):
    chat.propose_by_command(root / "a.txt", big("old"), big("new"))
    chat.propose_by_command(root / "b.txt", "x " * 500_000 + "old y", "x " * 500_000 + "new y")
    page = visit(server)
    ready(page, "a.txt")
    for rest in ("120,000", "40,000"):
        button(page, f"Show the {rest} rows after").dispatch_event("click")
    page.get_by_role("group", name="Diff").evaluate(TO_END)
    expect(card(page)).to_contain_text("099999 new")
    assert elements(page) < MOST_ELEMENTS
    page.keyboard.press("n")
    expect(card(page).locator("mark")).to_have_text(["old", "new"])


def test_a_long_chat_pages_back_to_its_start(server, chat, root, visit):
    calls = 400
    for n in range(calls):
        last = chat.start("search", pattern=f"call-{n}-")
        if n % 100 == 99:
            chat.outcome(last)
    page = visit(server, chat)
    log = transcript(page)
    expect(log.get_by_text(f"call-{calls - 1}-")).to_be_in_viewport()

    def reached(n, script):
        log.evaluate(script)
        shown = [int(text.split("-")[1]) for text in log.locator(".subject").all_text_contents()]
        assert shown == list(range(shown[0], shown[-1] + 1))
        return n in shown

    wait_until(lambda: reached(0, "element => element.scrollTop = 0"))
    assert elements(page) < MOST_ELEMENTS
    chat.tool("search", pattern=f"call-{calls}-")
    wait_until(lambda: reached(calls // 2 + 40, TO_END))
    button(page, "Latest").click()
    expect(log.get_by_text(f"call-{calls}-")).to_be_in_viewport()
