"""An evaluation as JSON and as CSV."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from bfrffusion.data.tables import write_table
from bfrffusion.evaluation.summary import Estimates, Evaluation
from bfrffusion.files import atomic

_SUMMARY_COLUMNS = ["method", "metric", "column", "group", "pictures", "mean", "low", "high"]


def _pictures(evaluation: Evaluation, row: int) -> Iterator[dict[str, Any]]:
    folder = evaluation.subjects.folders[row]
    for index, (name, files) in enumerate(evaluation.subjects.files.items()):
        scores = {metric: float(values[row, index]) for metric, values in evaluation.scores.items()}
        yield {"name": name, "file": files[row].relative_to(folder).as_posix(), **scores}


def _figures(estimates: Estimates) -> dict[str, Any]:
    return {
        "mean": {metric: estimate.mean for metric, estimate in estimates.items()},
        "interval": {metric: estimate.interval for metric, estimate in estimates.items()},
    }


def _method(evaluation: Evaluation, row: int) -> dict[str, Any]:
    method = evaluation.methods[row]
    changes = (d.estimates for d in evaluation.differences if (d.row, d.earlier) == (row, 0))
    breakdowns = {
        column: {
            "worst": breakdown.worst,
            "groups": {
                label: {"pictures": len(evaluation.groups[column][label]), **_figures(estimates)}
                for label, estimates in breakdown.groups.items()
            },
        }
        for column, breakdown in method.breakdowns.items()
    }
    return {
        "name": method.name,
        "folder": str(method.folder),
        **_figures(method.estimates),
        "change": _figures(next(changes, {})),
        "by": breakdowns,
        "images": list(_pictures(evaluation, row)),
    }


def write_json(evaluation: Evaluation, path: Path) -> None:
    methods = [_method(evaluation, row) for row in range(len(evaluation.methods))]
    first_restored, names = methods[evaluation.subjects.has_input], evaluation.subjects.methods
    document = {
        **{key: first_restored[key] for key in ("mean", "interval", "images")},
        "networks": {m.name: asdict(m.network) for m in evaluation.metrics if m.network},
        "fid_against": evaluation.standards.fid and str(evaluation.standards.fid),
        "real_faces": evaluation.standards.unreality and str(evaluation.standards.unreality),
        "missing": evaluation.missing,
        "warnings": evaluation.warnings,
        "methods": methods,
        "differences": [
            {"method": names[d.row], "minus": names[d.earlier], **_figures(d.estimates)}
            for d in evaluation.differences
        ],
    }
    with atomic(path) as partial, partial.open("w", encoding="utf-8") as file:
        json.dump(document, file, indent=2, allow_nan=False)


def write_pictures_csv(evaluation: Evaluation, path: Path) -> None:
    """A row for each method and picture."""
    networks = {f"{m.name}_network": str(m.network) for m in evaluation.pair_metrics if m.network}
    rows = (
        {"method": method.name, **picture, **networks}
        for row, method in enumerate(evaluation.methods)
        for picture in _pictures(evaluation, row)
    )
    write_table(path, ["method", "file", *evaluation.scores, *networks], rows)


def write_summary_csv(evaluation: Evaluation, path: Path) -> None:
    """A row for each method, metric and group."""
    write_table(path, [*_SUMMARY_COLUMNS, "worst", "network"], _summary_rows(evaluation))


def _summary_rows(evaluation: Evaluation) -> Iterator[dict[str, object]]:
    for method in evaluation.methods:
        parts = [("", "", len(evaluation.subjects.files), method.estimates)] + [
            (column, label, len(evaluation.groups[column][label]), estimates)
            for column, breakdown in method.breakdowns.items()
            for label, estimates in breakdown.groups.items()
        ]
        for column, label, count, estimates in parts:
            for metric in (metric for metric in evaluation.metrics if metric.name in estimates):
                estimate = estimates[metric.name]
                cells = method.name, metric.name, column, label, count, estimate.mean
                worst = column and method.breakdowns[column].worst[metric.name] == label
                yield {
                    **dict(zip(_SUMMARY_COLUMNS, cells + (estimate.interval or ()), strict=False)),
                    "worst": "yes" if worst else "",
                    "network": metric.network and str(metric.network),
                }
