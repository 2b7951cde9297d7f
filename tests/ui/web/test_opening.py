import os

from playwright.sync_api import expect

from tests.support.http import exchange
from tests.support.server import wait_until


def test_the_browser_is_signed_in_by_a_link_that_holds_no_token_and_works_once(serve, tmp_path, visit):
    browser, given = tmp_path / "browser", tmp_path / "browser.link"
    browser.write_text('#!/bin/sh\necho "$1" > "$0.new" && mv "$0.new" "$0.link"\n')
    browser.chmod(0o755)
    server = serve(args=["--open"], env={"BROWSER": os.fspath(browser)})
    wait_until(given.exists)
    link = given.read_text().strip()
    assert server.token not in link
    page = visit(server, link=link)
    expect(page.get_by_role("button", name="New chat").first).to_be_visible()
    assert server.token not in page.url
    expect(visit(server, link=link).get_by_role("heading", name="Sign in")).to_be_visible()
    assert exchange(server.port, "GET", "/open-guess") == (303, b"")
