"""An evaluation as one HTML file that needs nothing else."""

import base64
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from bfrffusion.evaluation.metrics import Metric
from bfrffusion.evaluation.plots import groups_plot, spread_plot
from bfrffusion.evaluation.summary import Evaluation, heading
from bfrffusion.evaluation.tables import breakdown, overview
from bfrffusion.files import atomic
from bfrffusion.media.picture import resize
from bfrffusion.media.reading import read_picture

_WORST_CASES = 6  # for each method
_LARGEST_SIDE = 512
_RANKING = "lpips", "deg", "psnr", "ssim", "lmd", "dino"  # the first computed picks the cases


@dataclass(frozen=True)
class _Tile:
    caption: str
    figures: str
    source: str


def _data_uri(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _picture_uri(file: Path) -> str:
    picture = read_picture(file)
    zoom = min(1, _LARGEST_SIDE / max(picture.size))
    width, height = (max(1, round(zoom * length)) for length in picture.size)
    bgr = resize(picture.rgb(), (width, height))[..., ::-1]
    return _data_uri("jpeg", cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, 92])[1].tobytes())


def _worst_cases(evaluation: Evaluation, ranking: Metric) -> list[tuple[str, str, list[_Tile]]]:
    """Each method's worst pictures, beside what the others made of them."""
    subjects, names = evaluation.subjects, list(evaluation.subjects.files)
    badness = evaluation.scores[ranking.name] * (-1 if ranking.higher_is_better else 1)
    worst_first = np.argsort(-badness, kind="stable")
    worst_for: dict[int, list[str]] = {}
    for place in range(min(_WORST_CASES, len(names))):
        for row in range(subjects.has_input, len(subjects.methods)):
            index = int(worst_first[row, place])
            worst_for.setdefault(index, []).append(subjects.methods[row])
    cases = []
    for index, methods in worst_for.items():
        *files, reference = subjects.files[names[index]]
        tiles = []
        for row, file in enumerate(files):
            figures = ", ".join(
                f"{m.label}\N{NO-BREAK SPACE}{m.format(evaluation.scores[m.name][row, index])}"
                for m in evaluation.pair_metrics
            )
            tiles.append(_Tile(subjects.methods[row], figures, _picture_uri(file)))
        tiles.append(_Tile("Reference", "", _picture_uri(reference)))
        cases.append((names[index], ", ".join(methods), tiles))
    return cases


def write_page(evaluation: Evaluation, path: Path) -> None:
    ranking = min(evaluation.pair_metrics, key=lambda m: _RANKING.index(m.name), default=None)
    templates = Environment(
        loader=PackageLoader("bfrffusion.evaluation", ""),
        autoescape=True,
        undefined=StrictUndefined,
    )
    page = templates.get_template("page.html").render(
        evaluation=evaluation,
        overview=overview(evaluation),
        spread=ranking and _data_uri("svg+xml", spread_plot(evaluation)),
        breakdowns=[
            (breakdown(evaluation, column), _data_uri("svg+xml", groups_plot(evaluation, column)))
            for column in evaluation.groups
        ],
        ranking=ranking and heading(ranking),
        cases=_worst_cases(evaluation, ranking) if ranking else [],
    )
    with atomic(path) as partial:
        partial.write_text(page, encoding="utf-8", errors="backslashreplace")
