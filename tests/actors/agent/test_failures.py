"""Retries, keys and the network."""

import datetime
import ipaddress
import socket
import ssl

import pytest
import trio
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from stagedoor.actors.agent.interface import TurnFailed
from tests.support.model import Failure, Gate, ModelServer, Raw, Reply, call
from tests.support.wire import eventually

KEY = "key-0123456789abcdefghij"
AT_ONCE = {"retry-after": "0"}


async def test_retries_are_visible_and_capped(model, talk_to, kind):
    model.default = Failure(529, "Overloaded", AT_ONCE)
    talk = talk_to(kind, limits={"model_retries": 2})
    with pytest.raises(TurnFailed, match="HTTP 529: Overloaded"):
        await talk.say("go")
    assert [text.rpartition(". ")[2] for text in talk.notices("retry")] == [
        "Retry 1 of 2 in 0 s.",
        "Retry 2 of 2 in 0 s.",
    ]
    assert len(model.requests) == 3


@pytest.mark.parametrize(
    ("headers", "pause"),
    [
        ({"retry-after": "42"}, "in 42 s"),
        ({"retry-after-ms": "31500", "retry-after": "32"}, "in 31.5 s"),
        ({"retry-after": "1e99"}, "in 120 s"),
        ({"retry-after": "Fri, 01 Jan 2100 00:00:00 GMT"}, "in 120 s"),
        ({"retry-after": "soon"}, "in 0."),
    ],
)
async def test_retry_after_is_honoured_up_to_a_cap(model, talk_to, headers, pause):
    model.default = Failure(429, headers=headers)
    talk = talk_to("openai")
    async with trio.open_nursery() as nursery:
        nursery.start_soon(talk.say, "go")
        assert pause in (await eventually(lambda: talk.notices("retry")))[0]
        nursery.cancel_scope.cancel()


@pytest.mark.parametrize(
    "failure",
    [Failure(401), Failure(404), Failure(400), Failure(307), Failure(429, code="insufficient_quota")],
)
async def test_what_no_retry_mends_fails_at_once(model, talk_to, failure):
    model.script(failure)
    with pytest.raises(TurnFailed, match=f"HTTP {failure.status}: scripted failure"):
        await talk_to("openai").say("go")
    assert len(model.requests) == 1


@pytest.mark.parametrize(
    "step",
    [
        Reply("void", break_off=True),
        Reply("void", [call("list_jobs")], hold=Gate(), hold_in_arguments=True),
        Raw([{"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}]),
        Raw([b'data: {"cho']),
    ],
    ids=["hangs up", "goes silent", "error event", "ends early"],
)
async def test_a_broken_stream_is_void_and_retried(model, talk_to, kind, step):
    model.script(step)
    talk = talk_to(kind, limits={"model_idle_seconds": 0.5})
    assert await talk.say("go") == "done"
    assert talk.notices("retry")
    assert not talk.calls
    assert [entry.text for entry in talk.entries] == ["go", "done"]


async def test_a_connection_closed_while_idle_costs_no_retry(model, talk_to):
    talk = talk_to("openai")
    await talk.say("one")
    model.hang_up()
    assert await talk.say("two") == "done"
    assert not talk.notices("retry")


async def test_no_server_is_named_as_the_cause(talk_to):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(TurnFailed, match=f"{address}.*refused"):
            await talk_to("openai", base_url=f"http://{address}", limits={"model_retries": 1}).say("go")


@pytest.mark.parametrize(
    "url", ["localhost:1", "ftp://127.0.0.1", "http://127.0.0.1:x", "http://a:hunter2@127.0.0.1"]
)
async def test_a_bad_base_url_is_explained(talk_to, kind, url):
    with pytest.raises(TurnFailed, match="base_url cannot be used") as failed:
        await talk_to(kind, base_url=url).say("go")
    assert "hunter2" not in failed.value.text


async def test_a_password_with_no_user_in_base_url_is_refused(model, talk_to):
    with pytest.raises(TurnFailed, match="must not hold credentials"):
        await talk_to("openai", base_url=model.url.replace("//", "//:hunter2@")).say("go")


async def test_a_key_is_sent_and_never_comes_back(model, talk_to, kind):
    leaky = Reply(f"it is {KEY} or key-01", [call("search", pattern=KEY)], reasoning=KEY)
    model.script(Failure(500, KEY, AT_ONCE), leaky, Failure(401, f"Wrong: {KEY} sk-ab****wxyz"))
    talk = talk_to(kind, {"MY_KEY": f"{KEY}\n"}, api_key_env="MY_KEY")
    with pytest.raises(TurnFailed, match="check MY_KEY") as failed:
        await talk.say("go")
    headers = model.requests[0].headers
    assert headers.get("x-api-key") == KEY or headers["authorization"] == f"Bearer {KEY}"
    assert talk.shown() == "it is [API key] or key-01"
    assert KEY not in repr([failed.value, talk.events, talk.entries, talk.streamed])
    assert "wxyz" not in failed.value.text
    if kind == "anthropic":  # thinking with the key taken out no longer fits its signature
        assert "signature" in model.refusals.pop()


async def test_a_key_that_streams_in_pieces_is_caught(model, talk_to):
    gate = Gate()
    first, second = ({"choices": [{"delta": {"content": text}}]} for text in (f"a {KEY[:9]}", f"{KEY[9:]} b"))
    model.script(Raw([first, gate, second, b"data: [DONE]\n\n"]))
    talk = talk_to("openai", {"MY_KEY": KEY}, api_key_env="MY_KEY")
    async with trio.open_nursery() as nursery:
        nursery.start_soon(talk.say, "go")
        await eventually(talk.shown)
        gate.open()
    assert talk.shown() == "a [API key] b"


async def test_the_usual_key_does_not_go_to_another_server(model, talk_to, kind):
    await talk_to(kind, {"OPENAI_API_KEY": KEY, "ANTHROPIC_API_KEY": KEY}).say("go")
    assert KEY not in str(model.requests[0].headers)


@pytest.mark.parametrize("environ", [{}, {"MY_KEY": "two\nlines"}, {"MY_KEY": "“quoted”"}])
async def test_a_missing_or_damaged_key_is_named(model, talk_to, environ):
    with pytest.raises(TurnFailed, match="MY_KEY"):
        await talk_to("openai", environ, api_key_env="MY_KEY").say("go")
    assert not model.requests


@pytest.fixture
def secure_model(tmp_path):
    """A model server with a certificate of its own for 127.0.0.1 and model.test, in `certificate`."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=model.test")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    names = [x509.DNSName("model.test"), x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    certificate = builder.add_extension(x509.SubjectAlternativeName(names), False).sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    path = tmp_path / "model.pem"
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(certificate.public_bytes(pem) + private)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(path)
    with ModelServer(context) as server:
        server.certificate = str(path)
        yield server


async def test_tls_is_verified(secure_model, talk_to, monkeypatch):
    distrustful = talk_to("openai", base_url=secure_model.url)
    with pytest.raises(TurnFailed, match="certificate"):
        await distrustful.say("go")
    assert not distrustful.notices("retry")

    monkeypatch.setenv("SSL_CERT_FILE", secure_model.certificate)
    talk = talk_to("openai", base_url=secure_model.url)
    assert [await talk.say("one"), await talk.say("two" * 300_000)] == ["done", "done"]
    assert len({request.client_port for request in secure_model.requests}) == 1


async def test_https_goes_through_the_proxy(secure_model, talk_to, monkeypatch, nursery):
    asked = []

    async def pump(source, sink):
        async with source, sink:
            async for data in source:
                await sink.send_all(data)

    async def tunnel(client):
        asked.append((await client.receive_some()).split()[:2])
        upstream = await trio.open_tcp_stream("127.0.0.1", secure_model.server_port)
        await client.send_all(b"HTTP/1.1 200 OK\r\n\r\n")
        try:
            async with trio.open_nursery() as pumps:
                pumps.start_soon(pump, client, upstream)
                pumps.start_soon(pump, upstream, client)
        except* (trio.BrokenResourceError, trio.ClosedResourceError):
            pass

    listeners = await trio.open_tcp_listeners(0, host="127.0.0.1")
    await nursery.start(trio.serve_listeners, tunnel, listeners)
    monkeypatch.setenv("SSL_CERT_FILE", secure_model.certificate)
    monkeypatch.setenv("HTTPS_PROXY", f"127.0.0.1:{listeners[0].socket.getsockname()[1]}")
    talk = talk_to("anthropic", base_url="https://model.test")
    secure_model.script(Failure(503, headers=AT_ONCE), Raw([b"data: nonsense\n\n"]))
    with pytest.raises(TurnFailed, match="check base_url"):
        await talk.say("one")
    assert await talk.say("two" * 100_000) == "done"
    assert asked[0] == [b"CONNECT", b"model.test:443"]


async def test_loopback_takes_no_proxy_and_a_bad_proxy_is_named(model, talk_to, monkeypatch):
    with ModelServer() as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.url.removesuffix("/v1"))
        monkeypatch.setenv("ALL_PROXY", f"socks5://127.0.0.1:{proxy.server_port}")
        assert await talk_to("openai").say("direct") == "done"
        assert await talk_to("openai", base_url="http://model.test/v1").say("proxied") == "done"
    assert [[each.text.strip() for each in server.requests] for server in (model, proxy)] == [
        ["direct"],
        ["proxied"],
    ]
    monkeypatch.setenv("HTTP_PROXY", "ftp://me:hunter2@127.0.0.1")
    with pytest.raises(TurnFailed, match="HTTP_PROXY") as failed:
        await talk_to("openai").say("go")
    assert "hunter2" not in failed.value.text


async def test_a_redirect_is_followed_and_the_key_stays_with_its_server(model, talk_to, kind):
    talk = talk_to(kind, {"MY_KEY": KEY}, api_key_env="MY_KEY")
    with ModelServer() as other:
        model.script(
            lambda request: Failure(307, headers={"location": f"{request.path}?moved"}),
            lambda request: Failure(308, headers={"location": other.url.removesuffix("/v1") + request.path}),
        )
        assert await talk.say("go") == "done"
    assert [KEY in str(each.headers) for each in (*model.requests, *other.requests)] == [True, True, False]
    assert other.requests[0].body == model.requests[0].body

    model.default = lambda request: Failure(307, headers={"location": request.path})
    with pytest.raises(TurnFailed, match="redirects"):
        await talk.say("round and round")


async def test_an_endless_event_is_cut_short(model, talk_to):
    model.script(Raw([b"data: ", *[b"x" * 2**20] * 17]))
    with pytest.raises(TurnFailed, match="byte limit"):
        await talk_to("openai").say("go")
