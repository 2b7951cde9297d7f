"""Results into docs/performance.md: the first table under the heading that names a benchmark is its own."""

import re

from bench.report import Result, amount, verdict
from bench.run import expect

_BUSY_PERCENT = 20


def with_result(page: str, name: str, result: Result) -> str:
    busy = ", on a busy machine" if result.others_percent > _BUSY_PERCENT else ""
    rows = [f"| What | Figure{busy} | Target | |", "|---|---|---|---|"]
    for figure in result.figures:
        cells = figure.what, amount(figure.value, figure.unit), figure.bound, verdict(figure, "{}", "**{}**")
        rows.append(re.sub(r"\|  (?=\|)", "| ", f"| {' | '.join(cells)} |"))
    table = re.compile(rf"(^## .*\(`{name}`\)\n(?:(?![|#]).*\n)*)(?:\|.*\n)+", re.MULTILINE)
    page, count = table.subn(lambda found: found[1] + "\n".join(rows) + "\n", page)
    expect(count == 1, f"the page has no table under a heading that ends in (`{name}`)")
    return page
