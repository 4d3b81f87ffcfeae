"""Synthetic damage: Eq. 15 of the paper, and presets with other ranges."""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np

from bfrffusion.data import marks
from bfrffusion.media.picture import resize, zoomed

DAMAGE_SIDE = 512
"""The presets' lengths are pixels of a face of this size."""
_BLUR_REACH = 20  # the paper's kernel is 41 x 41
_KERNELS = cv2.INTER_NEAREST, cv2.INTER_LINEAR, cv2.INTER_CUBIC, cv2.INTER_AREA, cv2.INTER_LANCZOS4

Range = tuple[float, float]


@dataclass(frozen=True)
class Damage:
    """What is done to one face. Lengths are pixels of that face, and noise is out of 255."""

    sigma: float
    scale: float
    noise: float
    quality: int
    shrink: int = cv2.INTER_LINEAR  # does not antialias, as in the paper
    enlarge: int = cv2.INTER_LINEAR
    grain: float = 0
    """Strength of grey noise in clumps, which a model would otherwise take for blurred detail."""
    sharpening: float = 0
    """Amount of the unsharp mask that cameras and scanners apply."""
    cross_sigma: float | None = None
    """Makes the blur anisotropic: `sigma` then lies along `angle`, in radians, and this across."""
    angle: float = 0
    motion: float = 0
    """Length of a streak along `angle`."""
    second_quality: int = 0
    """Of a second JPEG, whose blocks lie off the first one's."""
    blotches: float = 0
    """Strength of colour noise in large clumps, as a camera leaves it in poor light."""
    screen: float = 0
    """Pitch of a printer's dots, which come before all other damage."""
    scan_lines: float = 0
    video_quality: int = 0
    """Of a VP8 key frame, which comes before the JPEG."""

    def apply(self, face: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Eq. 15 on a `(height, width, 3)` 8-bit RGB face; `rng` draws the noise and the grain."""
        height, width = face.shape[:2]
        small = max(1, int(width / self.scale)), max(1, int(height / self.scale))
        if self.screen:
            face = cv2.addWeighted(
                face,
                kept := max(0, rng.uniform(-0.6, 0.7)),
                marks.halftone(face, self.screen, rng),
                1 - kept,
                0,
            )
        x = cv2.resize(self._blur(face.astype(np.float32)), small, interpolation=self.shrink)
        if self.grain:
            specks = rng.standard_normal(x.shape[:2], dtype=np.float32)
            clumps = cv2.GaussianBlur(specks, (0, 0), rng.uniform(0.3, 1.2))
            x = x + (self.grain / clumps.std()) * clumps[..., None]
        if self.blotches:
            tints = rng.standard_normal((*x.shape[:2], 3), dtype=np.float32)
            tints -= cv2.cvtColor(tints, cv2.COLOR_RGB2GRAY)[..., None]
            clumps = cv2.GaussianBlur(tints, (0, 0), rng.uniform(0.7, 2.5))
            x = x + (self.blotches / clumps.std()) * clumps
        if self.scan_lines:
            x = marks.scan_lines(x, self.scan_lines, rng)
        if self.sharpening:
            x = x + self.sharpening * (x - cv2.GaussianBlur(x, (0, 0), rng.uniform(0.7, 2)))
        x = x + self.noise * rng.standard_normal(x.shape, dtype=np.float32)
        decoded = x.round().clip(0, 255).astype(np.uint8)
        if self.video_quality:  # a lossy WebP is such a frame
            decoded = _through(decoded, ".webp", [cv2.IMWRITE_WEBP_QUALITY, self.video_quality])
        decoded = through_jpeg(decoded, self.quality)
        if self.second_quality:
            top, left = rng.integers(8, size=2).tolist()
            shifted = cv2.copyMakeBorder(decoded, top, 0, left, 0, cv2.BORDER_REFLECT)
            decoded = through_jpeg(shifted, self.second_quality)[top:, left:]
        return cv2.resize(decoded, (width, height), interpolation=self.enlarge)

    def apply_to_any_size(self, face: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Through a copy of `DAMAGE_SIDE`, so that a preset is as harsh at every size."""
        height, width = face.shape[:2]
        zoom = DAMAGE_SIDE / max(width, height)
        standard = resize(face, zoomed((width, height), zoom))
        return resize(self.apply(standard, rng), (width, height))

    def _blur(self, face: np.ndarray) -> np.ndarray:
        if self.cross_sigma is None and not self.motion:
            side = 2 * min(_BLUR_REACH, math.ceil(5 * self.sigma)) + 1  # the rest rounds to nothing
            return cv2.GaussianBlur(face, (side, side), self.sigma)
        y, x = np.indices((2 * _BLUR_REACH + 1,) * 2) - _BLUR_REACH
        turned = (x + 1j * y) * np.exp(-1j * self.angle)
        along = np.maximum(abs(turned.real) - self.motion / 2, 0)
        across = turned.imag / (self.cross_sigma or self.sigma)
        kernel = np.exp(-((along / self.sigma) ** 2 + across**2) / 2)
        return cv2.filter2D(face, -1, kernel / kernel.sum())


def through_jpeg(rgb: np.ndarray, quality: int) -> np.ndarray:
    return _through(rgb, ".jpg", [cv2.IMWRITE_JPEG_QUALITY, quality])


def _through(rgb: np.ndarray, suffix: str, options: list[int]) -> np.ndarray:
    _, encoded = cv2.imencode(suffix, cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR), options)
    decoded = cv2.imdecode(encoded, cv2.IMREAD_COLOR_RGB)
    assert decoded is not None
    return decoded


@dataclass(frozen=True)
class Preset:
    """The ranges from which each parameter of a `Damage` is drawn, uniformly."""

    sigma: Range
    scale: Range
    noise: Range
    quality: tuple[int, int]
    shrink: int = cv2.INTER_LINEAR
    enlarge: int = cv2.INTER_LINEAR
    grain: Range | None = None
    sharpening: Range | None = None
    anisotropic: float = 0
    """The share of blurs that have a second sigma and an angle."""
    motion: Range | None = None
    reposted: bool = False
    """Any kernel shrinks and enlarges, and the JPEG is saved twice."""
    blotches: Range | None = None
    screen: Range | None = None
    scan_lines: Range | None = None
    video_quality: tuple[int, int] | None = None

    def draw(self, rng: np.random.Generator) -> Damage:
        """One face's damage. A range that starts below zero leaves some faces without that part."""

        def amount(limits: Range | None) -> float:
            return max(0, rng.uniform(*limits)) if limits else 0

        damage = Damage(
            sigma=rng.uniform(*self.sigma),
            scale=rng.uniform(*self.scale),
            noise=rng.uniform(*self.noise),
            quality=int(rng.integers(*self.quality, endpoint=True)),
            shrink=self.shrink,
            enlarge=self.enlarge,
            grain=amount(self.grain),
            sharpening=amount(self.sharpening),
            blotches=amount(self.blotches),
            screen=amount(self.screen),
            scan_lines=amount(self.scan_lines),
            video_quality=round(amount(self.video_quality)),
        )
        if self.reposted:
            shrink, enlarge = rng.choice(_KERNELS, 2).tolist()
            again = int(rng.integers(*self.quality, endpoint=True))
            return replace(damage, shrink=shrink, enlarge=enlarge, second_quality=again)
        if self.motion:
            return replace(damage, motion=rng.uniform(*self.motion), angle=rng.uniform(0, np.pi))
        if self.anisotropic and rng.random() < self.anisotropic:
            angle = rng.uniform(-np.pi, np.pi)
            return replace(damage, cross_sigma=rng.uniform(*self.sigma), angle=angle)
        return damage


CLEAN = "clean"
PRESETS = {
    "paper": Preset(sigma=(0.2, 10), scale=(1, 8), noise=(0, 15), quality=(60, 100)),
    # What the authors' training code does.
    "released": Preset(
        sigma=(0.1, 10), scale=(0.8, 8), noise=(0, 20), quality=(60, 100), anisotropic=0.5
    ),
    "mild": Preset(sigma=(0.2, 1.5), scale=(1, 2), noise=(0, 5), quality=(70, 95)),
    "severe": Preset(sigma=(6, 15), scale=(8, 16), noise=(5, 20), quality=(30, 70)),
    # A small face in a real picture: averaged by a sensor, then enlarged as alignment does it.
    "small": Preset(
        sigma=(0.5, 4),
        scale=(1.5, 9),
        noise=(0, 7),
        quality=(65, 100),
        shrink=cv2.INTER_AREA,
        enlarge=cv2.INTER_CUBIC,
    ),
    # The same from film, through a scanner.
    "scan": Preset(
        sigma=(0.2, 4.5),
        scale=(1.5, 11),
        noise=(0, 3),
        quality=(70, 100),
        shrink=cv2.INTER_AREA,
        enlarge=cv2.INTER_CUBIC,
        grain=(0, 7),
        sharpening=(0, 0.8),
    ),
    # A soft print, scanned so finely that its grain is sharp.
    "grainy": Preset(
        sigma=(1, 6),
        scale=(1, 2),
        noise=(0, 4),
        quality=(75, 100),
        shrink=cv2.INTER_AREA,
        enlarge=cv2.INTER_CUBIC,
        grain=(1.5, 11),
        sharpening=(-0.6, 0.6),
        blotches=(-5, 5),
    ),
    "shaken": Preset(
        sigma=(0.5, 2),
        scale=(1, 4),
        noise=(0, 6),
        quality=(60, 100),
        shrink=cv2.INTER_AREA,
        enlarge=cv2.INTER_CUBIC,
        motion=(3, 28),
    ),
    "reposted": Preset(sigma=(0.2, 3), scale=(1, 7), noise=(0, 5), quality=(30, 90), reposted=True),
    # A face of 25 to 70 px, noisy and sharpened.
    "tiny": Preset(
        sigma=(0.5, 6),
        scale=(4.5, 15),
        noise=(0, 5),
        quality=(50, 98),
        shrink=cv2.INTER_AREA,
        enlarge=cv2.INTER_CUBIC,
        grain=(-3, 7),
        sharpening=(-0.4, 1),
        blotches=(-4, 6),
    ),
    "video": Preset(
        sigma=(0.5, 4),
        scale=(1.5, 8),
        noise=(0, 4),
        quality=(80, 100),
        shrink=cv2.INTER_AREA,
        enlarge=cv2.INTER_CUBIC,
        sharpening=(-0.6, 0.8),
        blotches=(-4, 5),
        scan_lines=(-0.12, 0.1),
        video_quality=(5, 75),
    ),
    "halftone": Preset(
        sigma=(0.2, 1.5),
        scale=(1, 2),
        noise=(0, 4),
        quality=(70, 100),
        shrink=cv2.INTER_AREA,
        enlarge=cv2.INTER_CUBIC,
        screen=(3.5, 13),
    ),
}
_COPY = Preset(
    sigma=(0.2, 1.8),
    scale=(1, 3.5),
    noise=(0, 2),
    quality=(55, 100),
    sharpening=(-0.8, 1.3),
    reposted=True,
)
_DENOISED = 0.3  # of the copies


def copied(face: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A damaged face, scanned or saved once more, which smears its noise and its blocks."""
    if rng.random() < _DENOISED:  # as phones do it, leaving waxy skin between hard edges
        face = cv2.bilateralFilter(face, 7, rng.uniform(10, 50), 3)
    return _COPY.draw(rng).apply_to_any_size(face, rng)


def degrade(face: np.ndarray, preset: str, rng: np.random.Generator) -> np.ndarray:
    """Damage an 8-bit RGB face by one of `PRESETS`, or not at all for `CLEAN`."""
    return face if preset == CLEAN else PRESETS[preset].draw(rng).apply_to_any_size(face, rng)
