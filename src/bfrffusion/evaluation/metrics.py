"""Table III's metrics, and two more. Pictures are 8-bit RGB, and networks compute in float32."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from skimage.metrics import mean_squared_error, structural_similarity

from bfrffusion.downloads import Provenance
from bfrffusion.errors import BfrffusionError, ModelError, UsageError
from bfrffusion.evaluation.subjects import Subjects
from bfrffusion.media.tensors import to_batch
from bfrffusion.models.outside.arcface import angles
from bfrffusion.models.registry import REGISTRY

_PSNR_OF_EQUALS = 100  # JSON has no infinity, and one would swallow the mean


class Metric:
    name: ClassVar[str]
    label: ClassVar[str]
    digits: ClassVar[int] = 2
    higher_is_better: ClassVar[bool] = False
    source: ClassVar[str] = ""
    """Its network's name in the registry."""
    network: Provenance | None = None

    def load(self, own_copy: Path | None, device: torch.device) -> None:
        """Called if there is a `source`."""
        model, self.network = REGISTRY[self.source].load(own_copy)
        self.model, self.device = model.to(device), device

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
    name, label, digits, source = "lpips", "LPIPS", 4, "vgg16"

    def describe(self, picture: np.ndarray) -> list[torch.Tensor]:
        return self.model.features(to_batch([picture]).to(self.device))

    def compare(self, restored: list[torch.Tensor], reference: list[torch.Tensor]) -> float:
        return float(self.model.distance(restored, reference))


class Fid(Metric):
    """A figure for a whole folder; see `frechet`."""

    name, label, source = "fid", "FID", "inception"

    def describe(self, picture: np.ndarray) -> np.ndarray:
        return self.model(to_batch([picture]).to(self.device))[0].flatten().cpu().numpy()


class IdentityAngle(PairMetric):
    name, label, source = "deg", "Deg.", "arcface"

    def describe(self, picture: np.ndarray) -> np.ndarray:
        return self.model.embed([picture])[0]

    def compare(self, restored: np.ndarray, reference: np.ndarray) -> float:
        return float(angles(restored, reference))


class LandmarkDistance(PairMetric):
    name, label, source = "lmd", "LMD", "landmarks"

    def describe(self, picture: np.ndarray) -> np.ndarray:
        return self.model.locate(picture)

    def compare(self, restored: np.ndarray, reference: np.ndarray) -> float:
        return float(np.linalg.norm(restored - reference, axis=1).mean())


class DinoDistance(PairMetric):
    name, label, digits, source = "dino", "DINO", 4, "dinov2"

    def describe(self, picture: np.ndarray) -> torch.Tensor:
        return self.model.patches(picture)

    def compare(self, restored: torch.Tensor, reference: torch.Tensor) -> float:
        return self.model.distance(restored, reference)


class Unreality(Metric):
    """A figure for a whole folder; see `unreality`."""

    name, label, source = "unreality", "Unreality", "resnet50"

    def describe(self, picture: np.ndarray) -> np.ndarray:
        return self.model([picture])[0]


_KINDS: list[type[Metric]] = [Psnr, Ssim, Lpips, Fid, IdentityAngle, LandmarkDistance]
_KINDS += [DinoDistance, Unreality]
METRICS = {kind.name: kind for kind in _KINDS}


@dataclass(frozen=True)
class Chosen:
    metrics: list[Metric]
    missing: dict[str, str]
    """Why each metric that was left out could not be computed."""

    def suited_to(self, subjects: Subjects, has_fid_standard: bool) -> Chosen:
        """Those that this test set allows. The reasons for the rest are added to `missing`."""
        wanted = metric_names(None, bool(subjects.reference), has_fid_standard)
        suited = Chosen([], {name: why for name, why in self.missing.items() if name in wanted})
        for metric in (metric for metric in self.metrics if metric.name in wanted):
            if not isinstance(metric, PairMetric) and len(subjects.files) < 2:
                suited.missing[metric.name] = "It needs at least two pictures."
            elif isinstance(metric, Unreality) and not subjects.are_square:
                suited.missing[metric.name] = "It is for aligned faces, which are square."
            else:
                suited.metrics.append(metric)
        return suited


def metric_names(asked: str | None, paired: bool, has_fid_standard: bool) -> list[str]:
    """From a list such as "psnr, Deg."; by default, all that can be computed."""
    possible = list(METRICS) if paired else [Fid.name] * has_fid_standard + [Unreality.name]
    if asked is None:
        return possible
    names = [word.strip(".") for word in asked.casefold().replace(",", " ").split()] or [""]
    for name in names:
        if name not in METRICS:
            raise UsageError(f"There is no metric '{name}'; choose from {', '.join(METRICS)}.")
        if name not in possible:
            other = " or --fid-against" if name == Fid.name else ""
            raise UsageError(f"{name} compares with clean faces: add --reference{other}.")
    return list(dict.fromkeys(names))


def load_metrics(
    names: Sequence[str],
    files: Mapping[str, Path | None],
    device: torch.device,
) -> Chosen:
    """One whose network cannot be had is left out. `files` holds the user's own networks."""
    chosen = Chosen([], {})
    for name in names:
        metric, own_copy = METRICS[name](), files.get(name)
        if metric.source:
            try:
                metric.load(own_copy, device)
            except BfrffusionError as error:
                if own_copy:
                    raise ModelError(f"{name}: {error}") from error
                chosen.missing[name] = str(error)
                continue
        chosen.metrics.append(metric)
    return chosen
