"""One pass over the pictures, which decodes each once for all metrics."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path

import numpy as np
import torch

from bfrffusion.data.matching import by_name
from bfrffusion.devices import without_tf32
from bfrffusion.errors import BfrffusionError, ModelError, UsageError
from bfrffusion.evaluation.frechet import FEATURES, Moments, Statistics, load_statistics
from bfrffusion.evaluation.metrics import Fid, Metric, PairMetric, Unreality
from bfrffusion.evaluation.score_cache import Recall, compute
from bfrffusion.evaluation.subjects import Subjects, describe_sizes
from bfrffusion.evaluation.unreality import REAL_TEXTURES, pseudo_values
from bfrffusion.media.reading import read_picture, require_square
from bfrffusion.parallel import Track, in_threads


@dataclass(frozen=True)
class Standards:
    """The real faces with which a whole set is compared."""

    fid: Path | None = None
    """A folder or statistics. By default, the reference."""
    unreality: Path | None = None
    """A folder. By default, the bundled textures."""


@dataclass
class Measurements:
    scores: dict[str, np.ndarray]
    """`(methods, pictures)` for each metric of pairs."""
    pseudo_values: dict[str, np.ndarray] = field(default_factory=dict)
    """The same for unreality. They give its intervals, but are no scores of single pictures."""
    fid: list[float] = field(default_factory=list)
    """For each method."""
    fid_standard: Statistics | None = None
    warnings: list[str] = field(default_factory=list)


@torch.inference_mode()
def measure(
    subjects: Subjects,
    metrics: Sequence[Metric],
    standards: Standards,
    track: Track,
    recall: Recall = compute,
) -> Measurements:
    count, methods = len(subjects.files), len(subjects.methods)
    paired = [metric for metric in metrics if isinstance(metric, PairMetric)]
    result = Measurements({metric.name: np.empty((methods, count)) for metric in paired})
    fid = next((metric for metric in metrics if isinstance(metric, Fid)), None)
    unreality = next((metric for metric in metrics if isinstance(metric, Unreality)), None)
    # The reference's own features follow the methods', where they are the standard.
    moments = [Moments() for _ in range(methods + (standards.fid is None))] if fid else []
    textures = [list[np.ndarray]() for _ in range(methods)] if unreality else []
    with without_tf32():
        if fid and standards.fid:
            result.fid_standard = _fid_standard(fid, standards.fid, track, recall)
        if unreality:
            real = _real_textures(unreality, standards.unreality, track, recall)
        decoded = in_threads(lambda files: _decode(files, bool(paired)), subjects.files.values())
        for index, pictures in enumerate(track(decoded, count, "Measuring")):
            for metric in paired:
                result.scores[metric.name][:, index] = _scores(metric, pictures, recall)
            for sums, picture in zip(moments, pictures, strict=False):
                sums.add(_features(fid, picture, recall))
            for rows, picture in zip(textures, pictures, strict=False):
                rows.append(_features(unreality, picture, recall))
    if unreality:
        values = [pseudo_values(np.stack(rows), real) for rows in textures]
        result.pseudo_values[unreality.name] = np.stack(values)
    every = result.scores | result.pseudo_values
    if broken := [name for name, values in every.items() if not np.isfinite(values).all()]:
        raise ModelError(f"{', '.join(broken)} is not finite; check its network's file.")
    if fid:
        _add_fid(result, [_statistics(sums, fid) for sums in moments], count)
    return result


def _scores(metric: PairMetric, pictures: Sequence[np.ndarray], recall: Recall) -> list[float]:
    """Of each picture against the last."""
    reference = cache(partial(metric.describe, pictures[-1]))

    def score(picture: np.ndarray) -> float:
        return metric.compare(metric.describe(picture), reference())

    return [recall(metric, [each, pictures[-1]], partial(score, each)) for each in pictures[:-1]]


def _features(metric: Metric | None, picture: np.ndarray, recall: Recall) -> np.ndarray:
    assert metric
    return recall(metric, [picture], partial(metric.describe, picture))


def _features_in(
    folder: Path, metric: Metric, track: Track, recall: Recall
) -> Iterator[np.ndarray]:
    files = by_name(folder).values()
    if len(files) < 2:
        raise UsageError(f"{metric.label} needs at least two real faces, and {folder} has one.")
    for picture in track(in_threads(read_picture, files), len(files), "Real faces"):
        if isinstance(metric, Unreality):
            require_square(picture)
        yield _features(metric, picture.rgb(), recall)


def _real_textures(
    metric: Unreality, folder: Path | None, track: Track, recall: Recall
) -> np.ndarray:
    assert metric.network
    if folder:
        return np.stack(list(_features_in(folder, metric, track, recall)))
    if not metric.network.published:
        raise UsageError(
            f"The bundled real faces were described by other weights than {metric.network.file};"
            " add --real-faces DIR."
        )
    return np.load(REAL_TEXTURES)


def _decode(files: Sequence[Path], same_size: bool) -> list[np.ndarray]:
    pictures = [read_picture(file) for file in files]
    sizes = [picture.size for picture in pictures]
    if same_size and len(set(sizes)) > 1:
        raise BfrffusionError(f"These cannot be compared: {describe_sizes(files, sizes)}.")
    return [picture.rgb() for picture in pictures]


def _statistics(moments: Moments, fid: Fid) -> Statistics:
    assert fid.network
    statistics = moments.statistics(fid.network.sha256)
    if not np.isfinite(statistics.covariance).all():
        raise ModelError("fid is not finite; check its network's file.")
    return statistics


def _fid_standard(fid: Fid, against: Path, track: Track, recall: Recall) -> Statistics:
    assert fid.network
    if against.is_file():
        stored = load_statistics(against)
        if stored.network not in (None, fid.network.sha256):
            raise UsageError(f"{against} was made with other weights than {fid.network.file}.")
        return stored
    moments = Moments()
    for features in _features_in(against, fid, track, recall):
        moments.add(features)
    return _statistics(moments, fid)


def _add_fid(result: Measurements, statistics: list[Statistics], count: int) -> None:
    standard = result.fid_standard = result.fid_standard or statistics.pop()
    result.fid = [standard.distance_to(each) for each in statistics]
    if (fewest := min(count, standard.count or count)) < FEATURES:
        result.warnings.append(
            f"FID on a small set ({fewest:,} pictures for {FEATURES:,} features) is biased upwards;"
            " compare it only with figures for sets of the same size."
        )
