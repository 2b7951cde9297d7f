"""What the page says of a call, a turn and a job is so."""

from playwright.sync_api import expect

from tests.support.media import image
from tests.support.model import Failure, Gate, Reply, call
from tests.support.server import wait_until
from tests.ui.web.driving import button, composer, ready, say, transcript


def test_a_calls_card_has_true_counts_and_its_output_in_order(server, connect, root, visit):
    chat = connect(server).chat(mode="sandboxed")
    op = chat.start("run_shell", command="for n in $(seq 12); do echo $n > f$n; done")
    wait_until(lambda: len(chat.waiting()) == 12)
    ids = [pending["id"] for pending in chat.waiting()]
    chat.call("pending.resolve_all", action="accept", ids=ids[:5])
    chat.call("pending.resolve_all", action="reject")
    chat.outcome(op)
    chat.propose(root / "a.txt", "old\n", "new\n")
    page = visit(server, chat)
    button(page, "Show all 12 files").click()
    expect(transcript(page).locator(".file")).to_have_count(12)

    ready(page, "a.txt")
    button(page, "Edit").click()
    page.get_by_label("Text to accept").fill("old\n")
    button(page, "Accept my edit").click()
    report = page.get_by_role("status").filter(has_text="Nothing to write for a.txt")
    expect(report.get_by_role("button")).to_have_accessible_name("Dismiss")
    expect(transcript(page).locator("summary .standing")).to_have_text(
        ["Applied 5 of 12", "Nothing to write"]
    )

    say(page, "$ seq 9000; seq 9000 >&2; until [ -e go ]; do sleep 0.05; done; echo last")
    output = page.get_by_role("group", name="Output")
    expect(output).to_contain_text("9000")
    (root / "go").touch()
    expect(transcript(page).locator("summary .standing").last).to_have_text("Done")
    assert output.text_content().endswith("9000\nlast")


def test_a_long_turns_error_is_in_view_also_after_a_reload(agent_server, agent_chat, model, visit):
    gate = Gate()
    calls = [call("list_directory")] * 28
    model.script(*[Reply(calls=calls)] * 9, Reply("Hm", calls=calls, hold=gate), Failure(401, "bad key"))
    agent_chat.call("input.send", text="go")
    wait_until(lambda: gate.reached)
    page = visit(agent_server, agent_chat, before=lambda page: page.clock.install())
    expect(transcript(page).get_by_text("Hm")).to_be_in_viewport()
    page.clock.fast_forward(125_000)
    expect(page.locator(".activity")).to_contain_text("no word from the model for 2 min")
    gate.open()
    expect(page.locator(".notice.problem")).to_be_in_viewport(ratio=1)
    page.reload()
    expect(page.locator(".notice.problem")).to_contain_text("bad key")


def test_a_job_stays_in_view_and_outlives_a_stop_and_a_child_can_be_stopped(
    agent_server, connect, model, visit
):
    chat = connect(agent_server).chat(agent="model", mode="auto")
    serve = call("run_shell", command="seq 300000; echo ready; sleep 600", background=True)
    model.script(Reply(calls=[serve, call("delegate", task="Count")]), Reply("There are three."))
    model.script(Reply(calls=[call("delegate", task="Dawdle")]), Reply("Hm", hold=(child := Gate())))
    model.script(Reply("Going on", hold=Gate()))
    page = visit(agent_server, chat)
    say(page, "go")
    jobs = page.get_by_role("list", name="Jobs")
    expect(jobs.locator(".latest-line")).to_have_text("ready")
    expect(page.locator(".tool", has_text="Count")).to_contain_text("There are three.")
    wait_until(lambda: child.reached)
    button(page, "Stop the child chat").click()
    expect(page.locator(".tool", has_text="Dawdle").locator(".standing")).to_have_text("Cancelled")
    expect(transcript(page)).to_contain_text("Going on")
    button(page, "Stop").click()
    expect(page.locator(".activity")).to_be_empty()
    assert len(chat.call("job.list")["jobs"]) == 1
    button(jobs, "Stop this job").click()
    expect(jobs).to_be_hidden()
    assert chat.call("job.list")["jobs"] == []


def test_own_commands_run_until_stopped_and_what_was_killed_is_said(serve, connect, root, visit):
    server = serve("[limits]\ncommand_seconds = 0.5\n")
    chat = connect(server).chat(mode="auto")
    page = visit(server, chat)
    say(page, "$ sleep 779 & echo started")
    expect(transcript(page).locator(".result .caution")).to_contain_text("stopped")
    page.get_by_label("Route").select_option("shell")
    say(page, "$ echo hi; sleep 779")
    expect(page.get_by_role("group", name="Output")).to_have_text(["started", "hi"])
    assert chat.tool("run_shell", command="sleep 779")["status"] == "timed_out"
    button(page, "Stop").click()
    expect(transcript(page).locator(".standing")).to_have_text(["Done", "Cancelled", "Timed out"])


def test_a_refused_image_is_marked_and_the_last_queued_message_is_followed(
    agent_server, agent_chat, model, visit
):
    gate = Gate()
    model.script(Reply("Line\n\n" * 60, hold=gate), Reply("The last answer."))
    page = visit(agent_server, agent_chat)
    expect(composer(page)).to_be_focused()
    damaged = {"name": "bad.png", "mimeType": "", "buffer": image(noise=1)[:60]}
    page.locator("[type=file]").set_input_files(damaged)
    expect(page.get_by_role("list", name="Attachments")).to_contain_text("image")
    say(page, "look")
    say(page, "then say more")
    expect(page.get_by_role("list", name="Queue")).to_contain_text("Queued")
    gate.open()
    expect(transcript(page).get_by_text("The last answer.")).to_be_in_viewport(ratio=1)
    expect(page.locator(".message .chip")).to_contain_text("the model does not see it")
