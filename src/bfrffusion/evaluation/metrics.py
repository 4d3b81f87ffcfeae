"""The metrics of Table III. Pictures are 8-bit RGB, and networks compute in float32."""

from abc import ABC, abstractmethod
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from skimage.metrics import mean_squared_error, structural_similarity

from bfrffusion.errors import ModelError, UsageError
from bfrffusion.media.tensors import to_batch
from bfrffusion.pretrained import sources
from bfrffusion.pretrained.arcface import angles, load_arcface
from bfrffusion.pretrained.inception import load_inception
from bfrffusion.pretrained.landmarks import load_landmarks
from bfrffusion.pretrained.perceptual import Perceptual
from bfrffusion.pretrained.sources import Provenance, PublishedFile

_PSNR_OF_EQUALS = 100  # JSON has no infinity, and one would swallow the mean


class Metric:
    name: ClassVar[str]
    label: ClassVar[str]
    digits: ClassVar[int] = 2
    higher_is_better: ClassVar[bool] = False
    source: ClassVar[PublishedFile | None] = None
    network: Provenance | None = None

    def load(self, weights: Path, device: torch.device) -> None:
        """Called if there is a `source`."""

    def describe(self, picture: np.ndarray) -> Any:
        """The work on one picture, which for a reference is done once for all methods."""
        return picture

    def format(self, value: float, sign: str = "") -> str:
        return f"{value:{sign}.{self.digits}f}"


class PairMetric(Metric, ABC):
    @abstractmethod
    def compare(self, restored: Any, reference: Any) -> float:
        """Of two results of `describe`."""


class Psnr(PairMetric):
    name, label, higher_is_better = "psnr", "PSNR", True

    def compare(self, restored: np.ndarray, reference: np.ndarray) -> float:
        error = mean_squared_error(restored, reference)
        return float(10 * np.log10(255**2 / error)) if error else _PSNR_OF_EQUALS


class Ssim(PairMetric):
    name, label, higher_is_better, digits = "ssim", "SSIM", True, 4

    def compare(self, restored: np.ndarray, reference: np.ndarray) -> float:
        window = {"gaussian_weights": True, "sigma": 1.5, "use_sample_covariance": False}
        return float(structural_similarity(restored, reference, channel_axis=2, **window))


class Lpips(PairMetric):
    name, label, digits, source = "lpips", "LPIPS", 4, sources.VGG16

    def load(self, weights: Path, device: torch.device) -> None:
        self.perceptual, self.device = Perceptual(weights).to(device), device

    def describe(self, picture: np.ndarray) -> list[torch.Tensor]:
        return self.perceptual.features(to_batch([picture]).to(self.device))

    def compare(self, restored: list[torch.Tensor], reference: list[torch.Tensor]) -> float:
        return float(self.perceptual.distance(restored, reference))


class Fid(Metric):
    """A figure for a whole folder; see `frechet`."""

    name, label, source = "fid", "FID", sources.INCEPTION

    def load(self, weights: Path, device: torch.device) -> None:
        self.inception, self.device = load_inception(weights).to(device), device

    def describe(self, picture: np.ndarray) -> np.ndarray:
        return self.inception(to_batch([picture]).to(self.device))[0].flatten().cpu().numpy()


class IdentityAngle(PairMetric):
    name, label, source = "deg", "Deg.", sources.ARCFACE

    def load(self, weights: Path, device: torch.device) -> None:
        self.arcface = load_arcface(weights).to(device)

    def describe(self, picture: np.ndarray) -> np.ndarray:
        return self.arcface.embed([picture])[0]

    def compare(self, restored: np.ndarray, reference: np.ndarray) -> float:
        return float(angles(restored, reference))


class LandmarkDistance(PairMetric):
    name, label, source = "lmd", "LMD", sources.LANDMARKS

    def load(self, weights: Path, device: torch.device) -> None:
        self.landmarks = load_landmarks(weights).to(device)

    def describe(self, picture: np.ndarray) -> np.ndarray:
        return self.landmarks.locate(picture)

    def compare(self, restored: np.ndarray, reference: np.ndarray) -> float:
        return float(np.linalg.norm(restored - reference, axis=1).mean())


_KINDS: list[type[Metric]] = [Psnr, Ssim, Lpips, Fid, IdentityAngle, LandmarkDistance]
METRICS = {kind.name: kind for kind in _KINDS}


@dataclass(frozen=True)
class Chosen:
    metrics: list[Metric]
    missing: dict[str, str]
    """Why each default metric that was left out could not get its network."""


def metric_names(asked: str | None, paired: bool) -> list[str]:
    """From a list such as "psnr, Deg."; by default, all that can be computed."""
    possible = [name for name, kind in METRICS.items() if paired or kind is Fid]
    if asked is None:
        return possible
    names = [word.strip(".") for word in asked.casefold().replace(",", " ").split()] or [""]
    for name in names:
        if name not in METRICS:
            raise UsageError(f"There is no metric '{name}'; choose from {', '.join(METRICS)}.")
        if name not in possible:
            raise UsageError(f"{name} compares with the clean faces: add --reference DIR.")
    return list(dict.fromkeys(names))


def load_metrics(
    names: Sequence[str],
    required: Container[str],
    files: Mapping[str, Path | None],
    device: torch.device,
) -> Chosen:
    """A metric that is not `required` may be left out. `files` holds the user's own networks."""
    chosen = Chosen([], {})
    for name in names:
        metric, own_copy = METRICS[name](), files.get(name)
        if metric.source:
            try:
                weights = metric.source.locate(own_copy)
                metric.load(weights, device)
            except ModelError as error:
                if name in required or own_copy:
                    raise ModelError(f"{name}: {error}") from error
                chosen.missing[name] = str(error)
                continue
            metric.network = metric.source.provenance(weights, downloaded=own_copy is None)
        chosen.metrics.append(metric)
    return chosen
