"""One pass over the pictures, which decodes each once for all metrics."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch

from bfrffusion.data.matching import by_name
from bfrffusion.devices import without_tf32
from bfrffusion.errors import BfrffusionError, ModelError, UsageError
from bfrffusion.evaluation.frechet import FEATURES, Moments, Statistics, load_statistics
from bfrffusion.evaluation.metrics import Fid, Metric, PairMetric
from bfrffusion.evaluation.subjects import Subjects, describe_sizes
from bfrffusion.media.reading import read_picture
from bfrffusion.parallel import Track, in_threads


@dataclass
class Measurements:
    scores: dict[str, np.ndarray]
    """`(methods, pictures)` for each metric of pairs."""
    fid: list[float] = field(default_factory=list)
    """For each method."""
    fid_standard: Statistics | None = None
    warnings: list[str] = field(default_factory=list)


@torch.inference_mode()
def measure(
    subjects: Subjects, metrics: Sequence[Metric], fid_against: Path | None, track: Track
) -> Measurements:
    """FID is taken against `fid_against`, a folder or statistics, or else against the reference."""
    count, methods = len(subjects.files), len(subjects.methods)
    paired = [metric for metric in metrics if isinstance(metric, PairMetric)]
    result = Measurements({metric.name: np.empty((methods, count)) for metric in paired})
    fid = next((metric for metric in metrics if isinstance(metric, Fid)), None)
    # The reference's own features follow the methods', where they are the standard.
    moments = [Moments() for _ in range(methods + (fid_against is None))] if fid else []
    with without_tf32():
        if fid and fid_against:
            result.fid_standard = _standard(fid, fid_against, track)
        decoded = in_threads(lambda files: _decode(files, bool(paired)), subjects.files.values())
        for index, pictures in enumerate(track(decoded, count, "Measuring")):
            for metric in paired:
                reference = metric.describe(pictures[-1])
                result.scores[metric.name][:, index] = [
                    metric.compare(metric.describe(picture), reference) for picture in pictures[:-1]
                ]
            for sums, picture in zip(moments, pictures, strict=False):
                assert fid
                sums.add(fid.describe(picture))
    finite = {name: np.isfinite(scores).all() for name, scores in result.scores.items()}
    if broken := [name for name, good in finite.items() if not good]:
        raise ModelError(f"{', '.join(broken)} is not finite; check its network's file.")
    if fid:
        _add_fid(result, [_statistics(sums, fid) for sums in moments], count)
    return result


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


def _standard(fid: Fid, against: Path, track: Track) -> Statistics:
    assert fid.network
    if against.is_file():
        stored = load_statistics(against)
        if stored.network not in (None, fid.network.sha256):
            raise UsageError(f"{against} was made with other weights than {fid.network.file}.")
        return stored
    files, moments = by_name(against).values(), Moments()
    if len(files) < 2:
        raise UsageError(f"FID needs at least two pictures, and {against} has one.")
    for picture in track(in_threads(read_picture, files), len(files), "FID's real faces"):
        moments.add(fid.describe(picture.rgb()))
    return _statistics(moments, fid)


def _add_fid(result: Measurements, statistics: list[Statistics], count: int) -> None:
    standard = result.fid_standard = result.fid_standard or statistics.pop()
    result.fid = [standard.distance_to(each) for each in statistics]
    if (fewest := min(count, standard.count or count)) < FEATURES:
        result.warnings.append(
            f"FID on a small set ({fewest:,} pictures for {FEATURES:,} features) is biased upwards;"
            " compare it only with figures for sets of the same size."
        )
