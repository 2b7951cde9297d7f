"""Nothing covers an answer, and all text can be read."""

import pytest
from playwright.sync_api import expect

from tests.ui.web.driving import button, numbered, ready

# The lowest ratio of WCAG 2 among the elements, each against the backgrounds behind it.
CONTRAST = """(elements) => {
    const canvas = new OffscreenCanvas(1, 1).getContext("2d");
    const luminance = (colours) => {
        for (const colour of colours) { canvas.fillStyle = colour; canvas.fillRect(0, 0, 1, 1); }
        const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map((byte) =>
            byte <= 10 ? byte / 3294.6 : ((byte / 255 + 0.055) / 1.055) ** 2.4);
        return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
    };
    return Math.min(...elements.map((element) => {
        const behind = [];
        let opacity = 1;
        for (let at = element; at; at = at.parentElement) {
            behind.unshift(getComputedStyle(at).backgroundColor);
            opacity *= getComputedStyle(at).opacity;
        }
        const ink = `color-mix(in srgb, ${getComputedStyle(element).color} ${opacity * 100}%, transparent)`;
        const [paper, text] = [luminance(behind), luminance([...behind, ink])];
        return Math.max(paper / text, text / paper);
    }));
}"""


@pytest.mark.parametrize(("width", "scheme"), [(1440, "light"), (390, "dark")])
def test_a_toast_covers_no_answer_and_dropped_lines_can_be_read(server, chat, root, visit, width, scheme):
    chat.propose(root / "first", None, "x\n")
    chat.propose(root / "a.txt", numbered(9), numbered(9, at1="one", at9="nine"))
    chat.propose(root / "last", None, "x\n")
    page = visit(server, chat, width=width, color_scheme=scheme)
    button(page, "Accept").click()
    ready(page, "a.txt")
    page.get_by_label("Keep hunk 1").uncheck()
    assert page.locator(".line .code").evaluate_all(CONTRAST) >= 4.5

    def uncovered(name):
        toast, control = page.locator(".toast").bounding_box(), button(page, name).bounding_box()
        sides = (("x", "width"), ("y", "height"))
        return any(
            toast[at] + toast[size] <= control[at] or control[at] + control[size] <= toast[at]
            for at, size in sides
        )

    assert uncovered("Accept all") and uncovered("Accept 1 of 2")
    if width == 390:
        button(page, "Chat").click()
    assert uncovered("Stop")
    expect(page.get_by_text("Applied first")).to_be_visible()
