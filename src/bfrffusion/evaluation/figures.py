"""Results side by side with enlarged details, as in the paper's Fig. 6 to 11."""

import math
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.textpath import TextPath

from bfrffusion.errors import UsageError
from bfrffusion.evaluation.summary import Evaluation
from bfrffusion.evaluation.typesetting import one_line
from bfrffusion.faces.geometry import TEMPLATE_SIDE as SIDE
from bfrffusion.media.reading import read_face

_GAP, _LINE, _FRAME = 12, 44, 3  # pixels
_DPI, _FONT_SIZE = 288, 8  # a face is 45 mm wide
_MOST_COLUMNS = 7
_COLOURS = (230, 159, 0), (86, 180, 233), (0, 158, 115), (204, 121, 167)  # Okabe and Ito's


class Detail(NamedTuple):
    """A square of a 512 px face."""

    left: int
    top: int
    side: int


_EYE_AND_MOUTH = Detail(129, 170, 128), Detail(193, 312, 128)


def read_details(texts: Sequence[str]) -> Sequence[Detail]:
    """From texts such as "129,170,128"."""
    if len(texts) > len(_COLOURS):
        raise UsageError(f"A figure has room for {len(_COLOURS)} details.")
    details = []
    for text in texts:
        numbers = [int(word) if word.strip().isdecimal() else -1 for word in text.split(",")]
        fits = len(numbers) == 3 and min(numbers) >= 0 and max(numbers[:2]) + numbers[2] <= SIDE
        if not fits or numbers[2] < 8:
            raise UsageError(
                f"--detail takes LEFT,TOP,SIDE of a square of 8 px or more inside a {SIDE} px face,"
                f" not '{text}'."
            )
        details.append(Detail(*numbers))
    return details or _EYE_AND_MOUTH


def spread(names: Sequence[str], count: int) -> list[str]:
    """Evenly through the set, so that the choice favours no method."""
    count = min(count, len(names))
    return [names[(2 * number + 1) * len(names) // (2 * count)] for number in range(count)]


def side_by_side(evaluation: Evaluation, names: Sequence[str], details: Sequence[Detail]) -> Figure:
    """Each of the named pictures in a row, or in several rows if there are many methods."""
    subjects, positions = evaluation.subjects, list(evaluation.subjects.files)
    titles = subjects.methods + ["Ground truth"] * bool(subjects.reference)
    scored = [metric for metric in evaluation.pair_metrics if metric.name in ("psnr", "lpips")]
    rows = math.ceil(len(titles) / _MOST_COLUMNS)
    columns = math.ceil(len(titles) / rows)
    height = SIDE + SIDE // len(details)
    across, down = SIDE + _GAP, height + _LINE * (1 + bool(scored)) + 2 * _GAP
    page = np.full((down * rows * len(names), across * columns - _GAP, 3), 255, np.uint8)
    figure = Figure((page.shape[1] / _DPI, page.shape[0] / _DPI), _DPI)
    axes = figure.add_axes((0, 0, 1, 1), frameon=False, xticks=[], yticks=[])
    for number, name in enumerate(names):
        for place, (title, file) in enumerate(zip(titles, subjects.files[name], strict=True)):
            row, column = divmod(place, columns)
            top, left = (number * rows + row) * down, column * across
            page[top : top + height, left : left + SIDE] = _panel(read_face(file, SIDE), details)
            figures = [
                f"{m.label} {m.format(evaluation.scores[m.name][place, positions.index(name)])}"
                for m in scored
                if place < len(subjects.methods)
            ]
            for line, text in enumerate([one_line(title), ", ".join(figures)]):
                size = _fitting(text, _FONT_SIZE - 1.5 * line)
                at = left + SIDE / 2, top + height + _LINE * (line + 0.9)
                axes.text(*at, text, size=size, ha="center", parse_math=False)
    axes.imshow(page, interpolation="none")
    return figure


def _fitting(text: str, size: float) -> float:
    """The font size at which a caption stays under its own face."""
    with warnings.catch_warnings(action="ignore"):
        width = TextPath((0, 0), f"|{text.replace('$', 'S')}|", size).get_extents().width
    return size * min(1, SIDE / (width * _DPI / 72))


def _panel(face: np.ndarray, details: Sequence[Detail]) -> np.ndarray:
    """The face above its details, whose pixels are repeated and not smoothed."""
    side = SIDE // len(details)
    panel = np.pad(face, ((0, side), (0, 0), (0, 0)), constant_values=255)
    for number, ((x, y, size), colour) in enumerate(zip(details, _COLOURS, strict=False)):
        patch = face[y : y + size, x : x + size]
        large = cv2.resize(patch, (side, side), interpolation=cv2.INTER_NEAREST_EXACT)
        framed = np.full_like(large, colour)
        framed[_FRAME:-_FRAME, _FRAME:-_FRAME] = large[_FRAME:-_FRAME, _FRAME:-_FRAME]
        panel[SIDE:, number * side : (number + 1) * side] = framed
        cv2.rectangle(panel[:SIDE], (x, y), (x + size - 1, y + size - 1), colour, 2)
    return panel


def save_figure(figure: Figure, format: str, path: Path) -> None:
    # Publishers refuse the Type 3 fonts that are the default.
    with rc_context({"pdf.fonttype": 42}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(path, format=format, metadata={"CreationDate": None})
