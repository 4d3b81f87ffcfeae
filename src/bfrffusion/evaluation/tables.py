"""An evaluation's tables as text, for the terminal and for the page."""

from bfrffusion.evaluation.metrics import Metric
from bfrffusion.evaluation.summary import Estimate, Evaluation, heading
from bfrffusion.evaluation.text_table import Cell, TextTable


def _cell(metric: Metric, estimate: Estimate, mark: str = "", sign: str = "") -> Cell:
    ends = [metric.format(end, sign) for end in estimate.interval or ()]
    text = metric.format(estimate.mean, sign)
    return Cell(text, " to ".join(ends), mark, estimate.mean, estimate.interval)


def overview(evaluation: Evaluation) -> list[TextTable]:
    """The means, and the differences between the methods."""
    methods = evaluation.methods
    rows = [[Cell(method.name)] for method in methods]
    for metric in evaluation.metrics:
        estimates = [method.estimates[metric.name] for method in methods]
        means = [estimate.mean for estimate in estimates]
        best = (max if metric.higher_is_better else min)(means) if len(set(means)) > 1 else None
        for row, estimate in zip(rows, estimates, strict=True):
            row.append(_cell(metric, estimate, "best" * (estimate.mean == best)))
    title = f"{len(evaluation.subjects.files):,} pictures"
    title += ": means and 95% intervals" * any(e.interval for e in methods[0].estimates.values())
    tables = [TextTable(title, ["Method", *map(heading, evaluation.metrics)], rows)]
    return [*tables, differences(evaluation)] if evaluation.differences else tables


def differences(evaluation: Evaluation) -> TextTable:
    """A difference is marked where its interval leaves out zero."""
    names, rows = evaluation.subjects.methods, []
    metrics = [m for m in evaluation.metrics if m.name in evaluation.differences[0].estimates]
    for each in evaluation.differences:
        figures = [_difference(metric, each.estimates[metric.name]) for metric in metrics]
        rows.append([Cell(names[each.row]), Cell(names[each.earlier]), *figures])
    title = "Differences, picture by picture: means and 95% intervals"
    return TextTable(title, ["Method", "Minus", *map(heading, metrics)], rows, labels=2)


def _difference(metric: Metric, estimate: Estimate) -> Cell:
    low, high = estimate.interval or (0, 0)
    verdict = "better" if (low > 0) == metric.higher_is_better else "worse"
    return _cell(metric, estimate, verdict * (low > 0 or high < 0), "+")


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
