from contextlib import ExitStack

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.ui.web.driving import PATIENCE_MS, Program, launch_chromium, launch_firefox


# Not for the whole session: Playwright holds an asyncio loop in this thread, which other tests would meet.
@pytest.fixture(scope="package")
def driver():
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright


@pytest.fixture(scope="package")
def chromium(driver):
    with launch_chromium(driver) as browser:
        yield browser


@pytest.fixture
def firefox(driver):
    with launch_firefox(driver) as browser:
        yield browser


@pytest.fixture
def browser(request):
    """Chromium, unless the test is parametrized indirectly with `firefox`."""
    return request.getfixturevalue(getattr(request, "param", "chromium"))


@pytest.fixture
def visit(browser):
    """`visit(server, chat)` opens the server's link in a new profile. A script error fails the test."""
    contexts, errors = [], []

    def open_page(server, chat=None, *, width=1440, link=None, before=None, **options):
        context = browser.new_context(viewport={"width": width, "height": 850}, **options)
        contexts.append(context)
        context.set_default_timeout(PATIENCE_MS)
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(error.stack or error.message))
        page.on("console", lambda line: "Content Security Policy" in line.text and errors.append(line.text))
        if before:
            before(page)
        page.goto(link or f"{server.http}/#token={server.token}" + (f"&chat={chat.id}" if chat else ""))
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not errors


@pytest.fixture
def connect():
    """`connect(server)` gives a program that drives tools over the wire."""
    with ExitStack() as stack:
        yield lambda server: stack.enter_context(Program(server))


@pytest.fixture
def chat(server, connect):
    return connect(server).chat(title="Tidy up")


@pytest.fixture
def agent_chat(agent_server, connect):
    return connect(agent_server).chat(agent="model", title="Talk")
