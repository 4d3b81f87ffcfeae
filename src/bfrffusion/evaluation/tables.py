"""An evaluation's tables as text, for the terminal and for the page."""

from dataclasses import dataclass

from bfrffusion.evaluation.metrics import Metric
from bfrffusion.evaluation.summary import Estimate, Evaluation, heading


@dataclass(frozen=True)
class Cell:
    text: str
    detail: str = ""
    mark: str = ""
    """Either "best" or "worst", if any."""


@dataclass(frozen=True)
class TextTable:
    title: str
    headings: list[str]
    rows: list[list[Cell]]
    labels: int = 1
    """How many columns on the left hold names."""


def _cell(metric: Metric, estimate: Estimate, mark: str = "", sign: str = "") -> Cell:
    ends = [metric.format(end, sign) for end in estimate.interval or ()]
    return Cell(metric.format(estimate.mean, sign), " to ".join(ends), mark)


def overview(evaluation: Evaluation) -> list[TextTable]:
    """The means, and the changes against the first row."""
    methods, pair_metrics = evaluation.methods, evaluation.pair_metrics
    rows = [[Cell(method.name)] for method in methods]
    for metric in evaluation.metrics:
        estimates = [method.estimates[metric.name] for method in methods]
        means = [estimate.mean for estimate in estimates]
        best = (max if metric.higher_is_better else min)(means) if len(set(means)) > 1 else None
        for row, estimate in zip(rows, estimates, strict=True):
            row.append(_cell(metric, estimate, "best" * (estimate.mean == best)))
    title = f"{len(evaluation.subjects.files):,} pictures"
    title += ": means and 95% intervals" * bool(pair_metrics)
    tables = [TextTable(title, ["Method", *map(heading, evaluation.metrics)], rows)]
    if len(methods) > 1 and pair_metrics:
        changes = [
            [Cell(method.name), *(_cell(m, method.change[m.name], sign="+") for m in pair_metrics)]
            for method in methods[1:]
        ]
        title = f"Change from {methods[0].name}, picture by picture"
        tables.append(TextTable(title, ["Method", *map(heading, pair_metrics)], changes))
    return tables


def breakdown(evaluation: Evaluation, column: str) -> TextTable:
    metrics, rows = evaluation.pair_metrics, []
    for method in evaluation.methods:
        own = method.breakdowns[column]
        for label, positions in evaluation.groups[column].items():
            figures = [
                _cell(m, own.groups[label][m.name], "worst" * (own.worst[m.name] == label))
                for m in metrics
            ]
            rows.append([Cell(method.name), Cell(label, f"n = {len(positions):,}"), *figures])
    return TextTable(f"By {column}", ["Method", "Group", *map(heading, metrics)], rows, labels=2)
