"""From each picture's scores to means with their uncertainty, for all pictures and by group."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from bfrffusion.evaluation.groups import Groups
from bfrffusion.evaluation.measuring import Measurements, Standards
from bfrffusion.evaluation.metrics import Chosen, Metric, PairMetric, Unreality
from bfrffusion.evaluation.subjects import Subjects

_RESAMPLES = 2000
_FEWEST_PICTURES = 20  # for the bootstrap to be trusted


@dataclass(frozen=True)
class Estimate:
    mean: float
    interval: tuple[float, float] | None = None
    """Holds the mean of 95% of the bootstrap's resamples."""


Estimates = dict[str, Estimate]
"""By metric."""


@dataclass(frozen=True)
class Breakdown:
    groups: dict[str, Estimates]
    worst: dict[str, str]
    """Each metric's worst group."""


@dataclass(frozen=True)
class MethodSummary:
    name: str
    folder: Path
    estimates: Estimates
    breakdowns: dict[str, Breakdown]


@dataclass(frozen=True)
class Difference:
    """One row minus an earlier one, picture by picture, which is far surer than two means apart."""

    row: int
    earlier: int
    estimates: Estimates


@dataclass(frozen=True)
class Evaluation:
    subjects: Subjects
    metrics: list[Metric]
    missing: dict[str, str]
    scores: dict[str, np.ndarray]
    groups: dict[str, Groups]
    standards: Standards
    """FID's is None only if FID was not computed."""
    warnings: list[str]
    methods: list[MethodSummary]
    differences: list[Difference]

    @property
    def pair_metrics(self) -> list[PairMetric]:
        return [metric for metric in self.metrics if isinstance(metric, PairMetric)]

    def notes(self) -> list[str]:
        """What stands behind the figures, and what is not there."""
        lines = [f"{m.label}: {m.network}." for m in self.metrics if m.network]
        if self.standards.fid:
            lines.append(f"FID is against {self.standards.fid}.")
        if any(isinstance(metric, Unreality) for metric in self.metrics):
            lines.append(f"Unreality is against {self.standards.unreality or '100 FFHQ faces'}.")
        return lines + [f"{name} was left out. {why}" for name, why in self.missing.items()]


def heading(metric: Metric) -> str:
    unverified = "*" if metric.network and not metric.network.published else ""
    return f"{metric.label}{unverified} {'↑' if metric.higher_is_better else '↓'}"


def estimate(values: np.ndarray) -> Estimate:
    if len(values) < 2:
        return Estimate(float(values.mean()))
    rng = np.random.default_rng(0)
    means = [values[rng.integers(len(values), size=len(values))].mean() for _ in range(_RESAMPLES)]
    low, high = np.percentile(means, [2.5, 97.5]).tolist()
    return Estimate(float(values.mean()), (low, high))


def summarise(
    subjects: Subjects,
    chosen: Chosen,
    measured: Measurements,
    groups: dict[str, Groups],
    standards: Standards,
) -> Evaluation:
    methods, every = [], measured.scores | measured.pseudo_values
    for row, (name, folder) in enumerate(zip(subjects.methods, subjects.folders, strict=True)):
        own = {metric: scores[row] for metric, scores in measured.scores.items()}
        estimates = {metric: estimate(values[row]) for metric, values in every.items()}
        if measured.fid:
            estimates["fid"] = Estimate(measured.fid[row])
        breakdowns = {column: _breakdown(own, groups[column], chosen) for column in groups}
        methods.append(MethodSummary(name, folder, estimates, breakdowns))
    differences = [
        Difference(row, earlier, {m: estimate(x[row] - x[earlier]) for m, x in every.items()})
        for row in range(len(methods))
        for earlier in range(row)
        if every
    ]
    warnings = measured.warnings + [
        f"{metric.label}* comes from {metric.network.file}, which is not known to be the published"
        " network; do not compare it with published figures unless you know that it is."
        for metric in chosen.metrics
        if metric.network and not metric.network.published
    ]
    if every and 1 < len(subjects.files) < _FEWEST_PICTURES:
        warnings.append(f"With fewer than {_FEWEST_PICTURES} pictures, intervals are too narrow.")
    against = (standards.fid or subjects.reference) if measured.fid else None
    return Evaluation(
        subjects,
        chosen.metrics,
        chosen.missing,
        measured.scores,
        groups,
        replace(standards, fid=against),
        warnings,
        methods,
        differences,
    )


def _breakdown(scores: Mapping[str, np.ndarray], groups: Groups, chosen: Chosen) -> Breakdown:
    estimates = {
        label: {metric: estimate(values[positions]) for metric, values in scores.items()}
        for label, positions in groups.items()
    }
    worst = {}
    for metric in (metric for metric in chosen.metrics if metric.name in scores):
        means = {label: estimates[label][metric.name].mean for label in groups}
        worst[metric.name] = (min if metric.higher_is_better else max)(means, key=means.__getitem__)
    return Breakdown(estimates, worst)
