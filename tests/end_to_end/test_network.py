"""The network gate and jobs' links, against the real server. Every host is a test's own, on loopback."""

import json
import os
import sys
from urllib.parse import urlsplit
from urllib.request import ProxyHandler, build_opener

import pytest
import trio

from tests.support.site import open_site

PYTHON = os.path.realpath(sys.executable)
FETCH = "curl -sS"


@pytest.fixture(params=["overlay", "copy"])
def kind(request):
    return request.param


@pytest.fixture
def site(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    with open_site(tmp_path / "site") as site:
        yield site


async def gated(wire, **params):
    return await wire.chat(mode="sandboxed", network="ask", draft=True, **params)


async def test_a_new_host_is_asked_about_once_or_always(serve, site, kind, root):
    server = serve(f'[view]\nkind = "{kind}"\n')
    command = f"{FETCH} {site.url}/hello & {FETCH} {site.url}/hello; wait"
    async with server.connect() as wire:
        chat = await gated(wire)
        pending = await chat.stage("run_shell", command=command)
        assert (pending["kind"], pending["host"], pending["command"]) == ("command", site.host, command)
        assert await chat.answer(pending, "reject", note="Use the mirror.") == "rejected"
        outcome = await chat.outcome(pending["op"])
        refusal = f"The user refused access to {site.host}. The reviewer's note: Use the mirror."
        assert refusal in outcome["stdout"] and f"\n{refusal}" in outcome["text"]
        assert not site.asked and not wire.seen("host_reached")

        for always in (False, True):
            pending = await chat.stage("run_shell", command=command)
            assert await chat.answer(pending, always=always) == "started"
            assert (await chat.outcome(pending["op"]))["stdout"] == "hello\n" * 2
            assert [each["host"] for each in wire.seen("host_reached", op=pending["op"])] == [site.host]
        assert (await (await gated(wire)).tool("run_shell", command=command))["stdout"] == "hello\n" * 2
        assert len(wire.seen("pending_added")) == 3
        (rule,) = (await wire.call("rule.list"))["rules"]
        assert (rule["pattern"], rule["host"], rule["workspace"]) == (site.host, True, root.name)

        past_the_gate = await chat.tool("run_shell", command=f"{FETCH} --noproxy '*' {site.url}/hello")
        closed = await wire.chat(mode="sandboxed")
        without_a_gate = await closed.tool("run_shell", command=f"{FETCH} {site.url}/hello")
        assert past_the_gate["exit_code"] == without_a_gate["exit_code"] == 7
        door = await chat.tool("run_shell", command=f"{FETCH} {server.http}/healthz")
        assert "is Stagedoor itself" in door["stdout"]
    trail = map(json.loads, server.cli("audit", chat.id).stdout.splitlines())
    assert [each["subject"] for each in trail if each["action"] == "reached"] == [site.host] * 2


async def test_a_question_stops_the_clock_and_ends_with_its_command(serve, site):
    server = serve("[limits]\ncommands_at_once = 1\n")
    command = f"{FETCH} {site.url}/hello"
    async with server.connect() as wire:
        chat = await gated(wire)
        pending = await chat.stage("run_shell", command=f"{command}; sleep 60", timeout_seconds=2)
        # Another command gets its slot, and that one's timeout shows that the first one's time has passed.
        assert (await chat.tool("run_shell", command="sleep 60", timeout_seconds=2))["status"] == "timed_out"
        await chat.answer(pending)
        outcome = await chat.outcome(pending["op"])
        assert (outcome["status"], outcome["stdout"]) == ("timed_out", "hello\n")

        pending = await chat.stage("run_shell", command=command)
        await chat.call("op.cancel", op=pending["op"])
        assert (await chat.outcome(pending["op"]))["status"] == "cancelled"
        assert wire.seen("pending_resolved", id=pending["id"], resolution="withdrawn")

        pending = await chat.stage("run_shell", command=command)
        server.kill()
    server.start()
    async with server.connect() as wire:
        outcome = await wire.call("op.wait", chat=chat.id, op=pending["op"])
        assert outcome["status"] == "lost" and "may have run in part" in outcome["text"]
        assert (await wire.call("pending.get", chat=chat.id, id=pending["id"]))["host"] == site.host


async def test_the_config_allows_and_denies_hosts(serve, site):
    other = site.host.replace("127.0.0.1", "localhost")
    server = serve(f'[network]\nallow = ["{site.host}", "{other}"]\ndeny = ["{other}"]\n')
    async with server.connect() as wire:
        chat = await gated(wire)
        outcome = await chat.tool("run_shell", command=f"{FETCH} {site.url}/hello http://{other}/hello")
        assert (
            outcome["stdout"]
            == f"hello\nStagedoor's network gate: The user's rule `{other}` forbids {other}.\n"
        )
        assert site.asked == ["/hello"] and not wire.seen("pending_added")


async def test_what_a_job_listens_on_is_a_link(serve, kind):
    server = serve(f'[view]\nkind = "{kind}"\n')
    port = 3000 if kind == "overlay" else 0  # copies share the machine's ports
    async with server.connect() as wire:
        jobs = {}
        for name in ("one", "two"):
            chat = await gated(wire)
            command = f"echo {name} >page; exec {PYTHON} -Im http.server -b 127.0.0.1 {port}"
            jobs[name] = chat, (await chat.tool("run_shell", command=command, background=True))["job"]
        for name, (chat, job) in jobs.items():
            (link,) = (await wire.event("ports_changed", op=job))["ports"]
            assert (await chat.call("job.list"))["jobs"][0]["ports"] == [link]
            assert link["port"] == (port or link["port"])
            assert urlsplit(link["url"]).hostname in ("::1", "127.0.0.2")
            page = await trio.to_thread.run_sync(build_opener(ProxyHandler({})).open, f"{link['url']}page")
            with page:
                assert page.read().decode() == f"{name}\n"
            for options in ("", "--noproxy '*'"):
                command = f"{FETCH} {options} http://127.0.0.1:{link['port']}/page"
                assert (await chat.tool("run_shell", command=command))["stdout"] == f"{name}\n"
        await chat.call("job.stop", job=job)
        assert wire.seen("ports_changed", op=job)[-1]["ports"] == []
        assert not wire.seen("pending_added")
