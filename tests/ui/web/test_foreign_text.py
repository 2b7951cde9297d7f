"""What agents, files and commands say stays text, and nothing in it is invisible."""

import sys

from playwright.sync_api import expect

from stagedoor.protocol.text import is_hidden
from tests.support.model import Reply, call
from tests.ui.web.driving import button, card, ready, say, transcript

MARKUP = "<img src=x onerror=document.title='run'>"


def test_markup_in_a_name_a_diff_and_an_answer_stays_text(agent_server, connect, model, root, visit):
    chat = connect(agent_server).chat(agent="model", title=MARKUP)
    name, content = f"{MARKUP}.html", f"<script>document.title='run'</script>\n{MARKUP}\n"
    links = f"[bad](javascript:alert(1)) [own](#token=x) ![pixel]({agent_server.http}/pixel.png)"
    model.script(Reply(f"{MARKUP} **bold** {links}", calls=[call("write_file", path=name, content=content)]))
    requests = []
    page = visit(agent_server, chat, before=lambda page: page.on("request", lambda r: requests.append(r.url)))
    say(page, MARKUP)
    ready(page, name)
    expect(card(page).get_by_role("heading")).to_have_text(name)
    expect(card(page).locator(".code")).to_have_text(content.splitlines())
    expect(transcript(page).locator("strong")).to_have_text("bold")
    expect(page.locator(".markdown")).to_contain_text(MARKUP)
    expect(transcript(page).get_by_role("link")).to_have_text(["pixel"])
    button(page, "Accept").click()
    expect(transcript(page).locator(".code")).to_have_text(content.splitlines())
    assert (root / name).read_text() == content
    expect(page.locator("body script, img:not([src='icon.svg'])")).to_have_count(0)
    expect(page).to_have_title(f"{MARKUP} · Stagedoor")
    assert not [url for url in requests if url.endswith(("/x", "pixel.png"))]


def test_invisible_characters_are_spelt_out(server, chat, root, visit):
    chat.propose(root / "a\u202etxt.sh", "x = 1\nsame\n", "x =\u200b 1\rhidden\nsame\r\nend")
    chat.stage("run_shell", command="echo \u2066safe\x1b[2K")
    page = visit(server)
    expect(card(page).get_by_role("heading")).to_have_text("a<U+202E>txt.sh")
    lines = ["x =<U+200B> 1<U+000D>hidden", "sameCRLF", "endno newline at the end"]
    expect(card(page).locator(".added .code")).to_have_text(lines)
    page.keyboard.press("n")
    expect(card(page).locator("pre")).to_have_text("echo <U+2066>safe<U+001B>[2K")


def test_the_page_hides_no_character_that_the_terminal_shows(server, visit):
    hidden = [point for point in range(sys.maxunicode + 1) if is_hidden(chr(point))]
    missed = """async (points) => {
        const { hasHidden } = await import(new URL("base/text.js", document.scripts[0].src));
        return points.split(" ").filter((point) => !hasHidden(String.fromCodePoint(Number(point))));
    }"""
    assert visit(server).evaluate(missed, " ".join(map(str, hidden))) == []
