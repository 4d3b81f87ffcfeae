"""The paper's Tables III to VII, from the evaluations of several test sets."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from bfrffusion.evaluation.ablations import ROWS, ablations_among
from bfrffusion.evaluation.comparison import Method
from bfrffusion.evaluation.metrics import Metric
from bfrffusion.evaluation.naming import slug
from bfrffusion.evaluation.subjects import INPUT
from bfrffusion.evaluation.summary import Evaluation, heading
from bfrffusion.evaluation.tables import differences
from bfrffusion.evaluation.text_table import Cell, TextTable

_ORDER = "lpips", "fid", "deg", "lmd", "psnr", "ssim", "dino", "unreality"
_FIDELITY = "psnr", "ssim"
_MOST_PAIRS = 15

Rows = Mapping[str, Sequence[str]]
"""For each method's label, the names that begin its row."""


def paper_tables(
    methods: Sequence[Method], evaluations: Mapping[str, Evaluation]
) -> dict[str, TextTable]:
    """Every table that these methods and test sets allow, by its files' name."""
    paired = {name: each for name, each in evaluations.items() if each.subjects.reference}
    real = {name: each for name, each in evaluations.items() if name not in paired and each.metrics}
    labels = [method.label for method in methods]
    everyone, grid = {label: [label] for label in (INPUT, *labels)}, _grid(labels)
    tables = {}
    for name, evaluation in paired.items():
        tables[f"table-3-{slug(name)}"] = _table({name: evaluation}, everyone, ["Method"], _ORDER)
    if real:
        tables["table-4"] = _table(real, everyone, ["Method"], _ORDER)
    if paired and (ablations := _ablations(methods)):
        tables["table-5"] = _table(paired, ablations, ["Module", "Configuration"], _FIDELITY)
    if paired and grid:
        tables["table-6"] = _table(paired, grid, ["Method", "Training"], _FIDELITY, by_group=True)
    elif len(paired) > 1:
        tables["table-6"] = _table(paired, everyone, ["Method"], _FIDELITY)
    if real and grid:
        tables["table-7"] = _table(real, grid, ["Method", "Training"], _ORDER, by_group=True)
    for name, evaluation in evaluations.items():
        if evaluation.differences:
            tables[f"differences-{slug(name)}"] = _differences(name, evaluation)
    return tables


def _differences(name: str, evaluation: Evaluation) -> TextTable:
    """If all pairs would not fit on a page, those of the last method: usually one's own."""
    table = differences(evaluation)
    last = [row for row in table.rows if row[0] == table.rows[-1][0]]
    title = (
        f"Differences on {name}, picture by picture: means and 95% intervals."
        " Bold where the interval leaves out zero."
    )
    return replace(table, title=title, rows=last if len(table.rows) > _MOST_PAIRS else table.rows)


def _grid(labels: Sequence[str]) -> Rows:
    """The methods that are called METHOD/TRAINING and have a sibling, with siblings together."""
    families = defaultdict(list)
    for label in labels:
        if len(parts := [part.strip() for part in label.split("/", 1)]) == 2:
            families[parts[0]].append((label, parts))
    return dict(row for family in families.values() if len(family) > 1 for row in family)


def _ablations(methods: Sequence[Method]) -> Rows:
    letters = ablations_among({m.label: m.source for m in methods if m.is_model})
    ordered = sorted(letters.items(), key=lambda pair: pair[1])
    return {label: [ROWS[row][0], f"({row}) {ROWS[row][1]}"] for label, row in ordered}


def _table(
    evaluations: Mapping[str, Evaluation],
    rows: Rows,
    headings: list[str],
    wanted: Sequence[str],
    by_group: bool = False,
) -> TextTable:
    columns = [
        (name, metric) for name, each in evaluations.items() for metric in _metrics(each, wanted)
    ]
    cells = {label: [Cell(text) for text in names] for label, names in rows.items()}
    for name, metric in columns:
        means = {m.name: m.estimates[metric.name].mean for m in evaluations[name].methods}
        for label, names in rows.items():
            peers = (other for other in rows if not by_group or rows[other][0] == names[0])
            rivals = [means[other] for other in peers if other != INPUT and other in means]
            cells[label].append(_cell(metric, means.get(label), rivals * (label != INPUT)))
    sizes = (f"{name} ({len(each.subjects.files):,} faces)" for name, each in evaluations.items())
    marks = {cell.mark for row in cells.values() for cell in row}
    title = (
        f"Comparison on {', '.join(sizes)}."
        + f" Bold is the best {'training of each ' * by_group}method." * ("best" in marks)
        + " Underlined is the second best." * ("second" in marks)
        + " * Not known to be the published network." * any("*" in heading(m) for _, m in columns)
    )
    spans = [""] * len(headings) + [name for name, _ in columns] if len(evaluations) > 1 else []
    all_headings = headings + [heading(metric) for _, metric in columns]
    return TextTable(title, all_headings, list(cells.values()), len(headings), spans)


def _metrics(evaluation: Evaluation, wanted: Sequence[str]) -> list[Metric]:
    """If none of the wanted ones was computed, those that were."""
    by_name = {metric.name: metric for metric in evaluation.metrics}
    return [by_name[name] for name in wanted if name in by_name] or evaluation.metrics


def _cell(metric: Metric, mean: float | None, rivals: Sequence[float]) -> Cell:
    """Figures that look equal get the same mark, and the last place gets none."""
    if mean is None:
        return Cell("n/a")
    shown = {round(value, metric.digits) for value in rivals}
    podium = sorted(shown, reverse=metric.higher_is_better)[:-1]
    marks = dict(zip(podium, ("best", "second"), strict=False))
    return Cell(metric.format(mean), mark=marks.get(round(mean, metric.digits), ""), value=mean)
