"""Every file that a comparison writes."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from bfrffusion.evaluation import typesetting
from bfrffusion.evaluation.exports import write_json
from bfrffusion.evaluation.figures import Detail, save_figure, side_by_side
from bfrffusion.evaluation.naming import slug
from bfrffusion.evaluation.summary import Evaluation
from bfrffusion.evaluation.text_table import TextTable

Writers = dict[str, Callable[[Path], object]]
"""By file name."""


def documents(
    tables: Mapping[str, TextTable],
    evaluations: Mapping[str, Evaluation],
    shown: Mapping[str, Sequence[str]],
    details: Sequence[Detail],
) -> Writers:
    """`shown` has, for each test set, the pictures of its figure."""
    writers, captions = Writers(), []
    for name, table in tables.items():
        writers |= typesetting.writers(table, name)
    for name, evaluation in evaluations.items():
        writers[f"scores-{slug(name)}.json"] = partial(write_json, evaluation)
        if shown[name]:
            figure, stem = side_by_side(evaluation, shown[name], details), f"figure-{slug(name)}"
            writers |= {f"{stem}.{x}": partial(save_figure, figure, x) for x in ("png", "pdf")}
            captions.append((stem, f"Results on {name}, with enlarged details."))
    report = typesetting.latex_document(list(tables), captions)
    return writers | {"report.tex": lambda path: path.write_text(report, encoding="utf-8")}
