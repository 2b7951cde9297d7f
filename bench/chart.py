"""The chart: the cost of a turn beside the peers', and every figure beside its target."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas

from bench.report import amount
from bench.run import Figure

_TURN = "CPU per turn: "
_OURS, _PEER, _MISSED = "#2f6f9f", "#b4bac2", "#c8553d"
_LONGEST_BAR = 2  # in targets


def draw(figures: Sequence[Figure], path: Path) -> None:
    turns = [figure for figure in figures if figure.what.startswith(_TURN)]
    judged = [figure for figure in figures if figure.target is not None]
    panels = [(paint, shown) for paint, shown in ((_draw_turns, turns), (_draw_targets, judged)) if shown]
    heights = [len(shown) + 2 for _, shown in panels]
    canvas = Canvas(figsize=(9, 0.5 + 0.29 * sum(heights)), dpi=110, layout="constrained")
    grid = canvas.add_gridspec(len(panels), height_ratios=heights)
    for row, (paint, shown) in enumerate(panels):
        axes = canvas.add_subplot(grid[row])
        paint(axes, shown)
        axes.set_ylim(len(shown) - 0.4, -0.6)
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(axis="y", length=0)
    canvas.savefig(path)


def _draw_turns(axes: Axes, turns: Sequence[Figure]) -> None:
    names = [figure.what.removeprefix(_TURN) for figure in turns]
    colours = [_OURS if name == "Stagedoor" else _PEER for name in names]
    bars = axes.barh(names, [figure.value for figure in turns], color=colours)
    axes.bar_label(bars, [amount(figure.value, figure.unit) for figure in turns], padding=4)
    axes.margins(x=0.15)
    axes.set_title("Server CPU per turn, 50 chats at once (less is better)", loc="left")


def _draw_targets(axes: Axes, judged: Sequence[Figure]) -> None:
    shares = [min(max(_share_of_target(figure), 0), _LONGEST_BAR) for figure in judged]
    colours = [_OURS if figure.met else _MISSED for figure in judged]
    bars = axes.barh([figure.what for figure in judged], shares, color=colours)
    labels = [f"{amount(figure.value, figure.unit)} ({figure.bound})" for figure in judged]
    axes.bar_label(bars, labels, padding=4, fontsize=9, bbox={"color": "white", "pad": 0.5})
    axes.axvline(1, color="black", linewidth=0.8, zorder=0)
    axes.set_xlim(0, _LONGEST_BAR + 0.8)
    axes.set_xticks([0, 1, _LONGEST_BAR], ["0", "the target", "twice or more"])
    axes.set_title("Each figure against its target (less is better)", loc="left")


def _share_of_target(figure: Figure) -> float:
    """Over 1 where it is missed."""
    target = figure.target or 0
    return target / figure.value if figure.at_least else figure.value / (target or 1)
