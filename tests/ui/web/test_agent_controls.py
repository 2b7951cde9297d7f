"""An ACP agent's questions, plans, options and commands, on the page."""

import json

from playwright.sync_api import expect

from tests.actors.agent.acp.stage import Stage
from tests.support.server import wait_until
from tests.ui.test_agent_controls import ASK, PLAN
from tests.ui.web.driving import button, card, composer, ready, transcript


def test_options_commands_a_question_and_a_plan(serve, tmp_path, connect, visit):
    stage = Stage(serve, tmp_path)
    server = serve(stage.table(quirks="options", extra='mode = "careful"'))
    chat = connect(server).chat(agent="actor")
    page = visit(server, chat)
    page.get_by_label("model", exact=True).select_option("The large")
    page.get_by_label("mode", exact=True).select_option("The rash")
    expect(page.get_by_text("may act without asking")).to_be_visible()
    expect(page.get_by_label("mode", exact=True)).to_have_value("careful")

    composer(page).press_sequentially("/t")
    expect(page.get_by_role("option", name="/tidy what Tidy up")).to_be_visible()
    composer(page).press("Enter")
    expect(composer(page)).to_have_value("/tidy ")
    composer(page).press("Enter")
    wait_until(lambda: stage.told() == ["/tidy"])

    turn = chat.call("input.send", text=json.dumps([["tell_values"], ASK, PLAN]), route="queue")["op"]
    inbox = visit(server, width=390)
    expect(button(card(inbox), "Answer")).to_be_disabled()
    card(inbox).get_by_label("Red").check()
    card(inbox).get_by_label("name").fill("<b>")
    inbox.reload()
    ready(inbox, "Question")
    card(inbox).get_by_label("No", exact=True).check()
    button(card(inbox), "Answer").click()

    ready(page, "Plan")
    expect(card(page).get_by_role("heading", name="Paint")).to_be_visible()
    expect(button(card(page), "Approve")).to_be_enabled()
    note = card(page).get_by_label("Note for the agent")
    note.focus()
    note.dispatch_event("blur")  # a visit to another window
    note.press("Control+Enter")
    said = chat.outcome(turn)
    assert said["status"] == "ok" and '"optionId": "yes"' in said["text"]
    answers = {"count": 3, "colour": "r", "name": "<b>", "sure": False}
    assert {"action": "accept", "content": answers} in [each.get("result") for each in stage.heard()]
    expect(transcript(page)).to_contain_text("large low careful")
    expect(transcript(page)).to_contain_text("Colour: Red")
    expect(transcript(page).get_by_role("heading", name="Paint")).to_be_visible()
