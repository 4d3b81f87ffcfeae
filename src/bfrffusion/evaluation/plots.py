"""The report's plots, as SVG."""

import io
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bfrffusion.evaluation.metrics import Metric
from bfrffusion.evaluation.summary import Evaluation, heading

_STYLE: Any = {
    "svg.fonttype": "none",  # the browser has fonts for every script
    "svg.hashsalt": "bfrffusion",
    "text.parse_math": False,
    "font.family": "sans-serif",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
}
_LONGEST_LABEL = 32


def _label(text: str) -> str:
    visible = "".join(c if c.isprintable() else " " for c in text)
    return visible if len(visible) <= _LONGEST_LABEL else f"…{visible[1 - _LONGEST_LABEL :]}"


def _panels(
    evaluation: Evaluation,
    rows: Sequence[str],
    row_height: float,
    draw: Callable[[Axes, Metric], None],
    legend: bool = False,
) -> bytes:
    """A panel for each metric, side by side, with the same rows."""
    metrics, svg = evaluation.pair_metrics, io.BytesIO()
    with rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure((11, 0.8 + 0.3 * legend + row_height * len(rows)), layout="constrained")
        panels = figure.subplots(1, len(metrics), sharey=True, squeeze=False)[0]
        for axes, metric in zip(panels, metrics, strict=True):
            draw(axes, metric)
            axes.set_xlabel(heading(metric))
            axes.grid(axis="x", alpha=0.25)
            axes.locator_params("x", nbins=4)
        panels[0].set_yticks(range(len(rows)), [_label(row) for row in rows])
        panels[0].set_ylim(len(rows) - 0.5, -0.5)
        if legend:
            names = [_label(method.name) for method in evaluation.methods]
            figure.legend(
                panels[0].lines, names, loc="outside upper center", ncols=5, frameon=False
            )
        figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return svg.getvalue()


def spread_plot(evaluation: Evaluation) -> bytes:
    """Each method's scores: the box holds the middle half, and the whiskers reach the extremes."""

    def draw(axes: Axes, metric: Metric) -> None:
        for row, scores in enumerate(evaluation.scores[metric.name]):
            low, first, median, third, high = np.percentile(scores, [0, 25, 50, 75, 100])
            axes.hlines(row, low, high, f"C{row}", linewidth=1)
            axes.hlines(row, first, third, f"C{row}", linewidth=12)
            axes.plot(median, row, "|", color="white", markersize=12, markeredgewidth=2)

    return _panels(evaluation, [method.name for method in evaluation.methods], 0.35, draw)


def groups_plot(evaluation: Evaluation, column: str) -> bytes:
    """Each group's mean and interval, for each method."""
    count = len(evaluation.methods)

    def draw(axes: Axes, metric: Metric) -> None:
        for row, method in enumerate(evaluation.methods):
            estimates = [each[metric.name] for each in method.breakdowns[column].groups.values()]
            heights = np.arange(len(estimates)) + 0.6 * ((row + 0.5) / count - 0.5)
            low, high = zip(*(e.interval or (e.mean, e.mean) for e in estimates), strict=True)
            axes.hlines(heights, low, high, f"C{row}", linewidth=1.5)
            axes.plot([e.mean for e in estimates], heights, "o", color=f"C{row}", markersize=4)

    return _panels(evaluation, list(evaluation.groups[column]), 0.2 + 0.1 * count, draw, True)
