"""Two servers behind real nginx, with the shipped config: TLS, path prefixes, and one server killed."""

import os
import shutil
import socket
import ssl
import subprocess
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from tests.support.http import exchange, free_port, make_certificate
from tests.support.server import wait_until
from tests.ui.web.driving import Program, button, card, ready

TOP = Path(__file__).parents[3]
SHIPPED = TOP / "deploy" / "nginx.conf"


@pytest.fixture
def proxy(serve, tmp_path, monkeypatch):
    servers = {}
    for name in ("api", "shop"):
        (tmp_path / name).mkdir()
        servers[name] = serve(roots=[tmp_path / name])
    certificate, key = make_certificate(tmp_path)
    port, site = free_port(), SHIPPED.read_text()
    for shipped, here in {
        "listen 443": f"listen 127.0.0.1:{port}",
        "/etc/stagedoor/cert.pem": certificate,
        "/etc/stagedoor/key.pem": key,
        ":7417/": f":{servers['api'].port}/",
        ":7418/": f":{servers['shop'].port}/",
    }.items():
        assert shipped in site
        site = site.replace(shipped, str(here))
    temporary = "".join(
        f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    (tmp_path / "nginx.conf").write_text(
        "daemon off; master_process off; pid nginx.pid; events {}\n"
        f"http {{ access_log off; {temporary}\n{site}}}"
    )
    program = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin:{TOP}/build/nginx/usr/sbin")
    assert program, "these tests need nginx; `make test` installs it"
    nginx = subprocess.Popen([program, "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"])

    def listens():
        assert nginx.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    def connect(name):
        behind = SimpleNamespace(url=f"wss://127.0.0.1:{port}/{name}/ws", token=servers[name].token)
        return stack.enter_context(Program(behind))

    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    with nginx, ExitStack() as stack:
        stack.callback(nginx.kill)
        wait_until(listens)
        yield SimpleNamespace(port=port, tls=ssl.create_default_context(), connect=connect, **servers)


def test_each_prefix_is_its_own_server_and_one_outlives_the_other(proxy, visit):
    def status(path, token=""):
        return exchange(proxy.port, "GET", path, {"Authorization": f"Bearer {token}"}, proxy.tls)[0]

    assert [status("/api/metrics", each.token) for each in (proxy.api, proxy.shop)] == [200, 401]
    pages, staged = {}, {}
    for name in ("api", "shop"):
        server = getattr(proxy, name)
        chat = proxy.connect(name).chat()
        staged[name] = chat.propose(server.root / f"{name}.py", None, "# new\n")
        link = f"https://127.0.0.1:{proxy.port}/{name}/#token={server.token}"
        pages[name] = visit(server, link=link, ignore_https_errors=True)
        ready(pages[name], f"{name}.py")
        expect(pages[name].locator(".syntax-comment")).to_have_text("# new")

    proxy.api.kill()
    assert [status("/api/healthz"), status("/shop/healthz")] == [502, 200]
    button(pages["shop"], "Accept").click()
    wait_until((proxy.shop.root / "shop.py").exists)

    proxy.api.start()
    expect(card(pages["api"])).to_have_count(0)
    lost = staged["api"]
    assert proxy.connect("api").call("op.wait", chat=lost["chat"], op=lost["op"])["status"] == "lost"
    assert list(proxy.api.root.iterdir()) == []
