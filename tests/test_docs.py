import re
import tomllib
from pathlib import Path

import msgspec

from docs.generate import pages
from stagedoor.actors.server.config import Config

TOP = Path(__file__).parents[1]
PAGES = [TOP / "README.md", *sorted((TOP / "docs").glob("*.md"))]


def test_the_generated_pages_are_current():
    stale = [path.name for path, text in pages().items() if path.read_text() != text]
    assert not stale, "run `make docs`"


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    linked = {}
    for page in PAGES:
        targets = re.findall(r"\]\((?!https?:)([^)#]+)[^)]*\)", page.read_text())
        linked[page] = {(page.parent / target).resolve() for target in targets}
        assert [target for target in linked[page] if not target.exists()] == [], page
    assert set(PAGES[1:]) <= linked[PAGES[0]]


def test_links_to_a_heading_find_it():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    links = [
        (page.parent / target if target else page, anchor)
        for page in PAGES
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#([^)]+)\)", page.read_text())
    ]
    assert links
    assert [(page.name, anchor) for page, anchor in links if anchor not in anchors(page)] == []


def test_config_examples_are_valid():
    examples = [
        each for page in PAGES for each in re.findall(r"```toml\n(.*?)```", page.read_text(), re.DOTALL)
    ]
    ours = [table for table in map(tomllib.loads, examples) if table.keys() & set(Config.__struct_fields__)]
    assert ours
    for table in ours:
        assert set(table.get("limits", ())) <= set(Config().limits.__struct_fields__)
        msgspec.convert(table, Config)
