"""`python -m tests.simulation.diagram`: redraw the state diagram in the docs from the transition table."""

import re
from pathlib import Path

from stagedoor.protocol.lifecycle import TRANSITIONS

PAGE = Path(__file__).parents[2] / "docs" / "guarantees.md"


def with_current_diagram(page):
    lines = ["```mermaid", "stateDiagram-v2", "    [*] --> queued"]
    for state, targets in TRANSITIONS.items():
        # A second colon would end a Mermaid label.
        lines += [f"    {state} --> {target}: {why.replace(':', ',')}" for target, why in targets.items()]
    page, count = re.subn(r"```mermaid\n.*?```", lambda _: "\n".join([*lines, "```"]), page, flags=re.DOTALL)
    assert count == 1, "the page must have one diagram"
    return page


if __name__ == "__main__":
    PAGE.write_text(with_current_diagram(PAGE.read_text()))
