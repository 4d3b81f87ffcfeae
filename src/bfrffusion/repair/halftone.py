"""Finding a printer's screen or a paper's embossed texture, and filtering it out."""

from collections.abc import Sequence
from functools import cache
from itertools import product

import cv2
import numpy as np

from bfrffusion.cores import map_cores
from bfrffusion.media.picture import resize, to_floats, to_integers, zoomed
from bfrffusion.media.tiles import Tile, tiles
from bfrffusion.progress import Progress, ignore_progress

_WINDOW, _SMALLEST = 256, 32
_FEWEST_WAVES = 8  # in a window; a coarser pattern is taken for the picture's own
_FAINTEST, _FAINTEST_ON_A_FACE = 0.8 / 255, 3 / 255  # amplitudes of a wave
_PROMINENCE, _SHARPNESS = 30, 4  # of a wave's power, over others of its pitch and those beside it
_PRINTED = 12 / 255  # a stronger wave is ink, and a fainter one the paper
_FALL = 3  # a picture's power falls with this power of the frequency
_TILE, _REDUCTION = 1024, 3
_OPPONENT = np.array([[2, 2, 2], [3, 0, -3], [1.5, -3, 1.5]], np.float32) / 6
"""From RGB to brightness and two differences of colour."""


@cache
def _frequencies(side: int) -> np.ndarray:
    """In waves across a window, as complex numbers, in the order of `fft2`."""
    steps = np.fft.fftfreq(side, 1 / side)
    return steps + 1j * steps[:, None]


def _windows(pixels: np.ndarray, side: int, most: int) -> np.ndarray:
    """Squares from all over a picture, `(windows, channels, side, side)`, brightness first."""
    side = min(side, *pixels.shape[:2]) // 2 * 2
    starts = (
        np.linspace(0, length - side, min(most, 2 * length // side - 1)).astype(int)
        for length in pixels.shape[:2]
    )
    windows = [to_floats(pixels[y : y + side, x : x + side]) for y, x in product(*starts)]
    return np.array([_planes(window) for window in windows])


def _planes(pixels: np.ndarray) -> Sequence[np.ndarray]:
    return [pixels] if pixels.ndim == 2 else cv2.split(cv2.transform(pixels, _OPPONENT))


def _spectra(windows: np.ndarray) -> np.ndarray:
    """The squared amplitude of each wave."""
    taper = np.outer(*[np.hanning(windows.shape[-1]).astype(np.float32)] * 2)
    centred = windows - windows.mean((-2, -1), keepdims=True)
    squares = (centred * (2 * taper / taper.sum())).reshape(-1, *taper.shape)
    # OpenCV's transform is seven times as fast as NumPy's.
    waves = np.array([cv2.dft(square, flags=cv2.DFT_COMPLEX_OUTPUT) for square in squares])
    return abs(waves.view(np.complex64).reshape(windows.shape)) ** 2


def _by_ring(power: np.ndarray, share: float) -> np.ndarray:
    """This quantile of the power at each whole number of waves."""
    rings = abs(_frequencies(len(power))).round().astype(int).ravel()
    counts = np.bincount(rings)
    ranks = counts.cumsum() - counts + (share * counts).astype(int)
    return power.ravel()[np.lexsort([power.ravel(), rings])[ranks]]


def _pitch_in(power: np.ndarray, faintest: float) -> float | None:
    waves = _frequencies(side := len(power))
    wrapped, inner = np.pad(power, 5, "wrap"), np.s_[5:-5, 5:-5]
    # A screen's peak is a point, where a long edge makes a ridge.
    around = cv2.dilate(wrapped, np.pad(np.zeros((7, 7), np.uint8), 1, constant_values=1))[inner]
    is_peak = power >= cv2.dilate(wrapped, np.ones((3, 3), np.uint8))[inner]
    is_peak &= power > np.maximum(_SHARPNESS * around, faintest**2)
    is_peak &= abs(waves) >= _FEWEST_WAVES
    if not is_peak.any():  # as in most pictures, which spares the sorting
        return None
    is_peak &= power > _PROMINENCE * _by_ring(power, 0.5)[abs(waves).round().astype(int)]
    peaks = waves[is_peak][np.argsort(-power[is_peak])]
    # Dots have a second wave of the same pitch, at 60 or 90 degrees, which stripes lack.
    for first in peaks[:8]:
        misses = abs(peaks[:, None] - first * np.exp([1j * np.pi / 3, 1j * np.pi / 2]))
        if misses.min() < 1.5 + 0.02 * abs(first):
            return float(side / abs(first))
    return None


def screen_pitch(pixels: np.ndarray) -> float | None:
    """The distance between the dots of a pattern that covers most of a picture, if one does."""
    if (side := min(_WINDOW, min(pixels.shape[:2]) // 2)) < _SMALLEST:
        return None
    # First, since at full size the overtones of a coarse screen would pass for a finer one.
    if min(pixels.shape[:2]) >= _REDUCTION * _WINDOW:
        coarse = _REDUCTION * (screen_pitch(_reduced(pixels)) or 0)
        if coarse > _WINDOW / _FEWEST_WAVES:
            return coarse
    powers = _spectra(_windows(pixels, side, 4)[:, :1])[:, 0]
    # A checked shirt or a fence is in few of the windows.
    return _pitch_in(np.sort(powers, 0)[round(0.35 * len(powers))], _FAINTEST)


def _reduced(pixels: np.ndarray) -> np.ndarray:
    return resize(pixels, zoomed((pixels.shape[1], pixels.shape[0]), 1 / _REDUCTION))


def _gain(power: np.ndarray, pitch: float) -> np.ndarray:
    """A Wiener filter. What exceeds a picture's smoothly falling power is the screen."""
    radii = abs(_frequencies(side := len(power)))
    floor, first = _by_ring(power, 0.3), side / pitch
    # Between the peaks lie the screen's sidebands, which a power law from below leaves out.
    rings = np.arange(max(2, round(first / 5)), len(floor))
    floor[rings] = np.minimum.accumulate(floor[rings] * rings**_FALL) / rings**_FALL
    own = 3 * np.interp(radii, range(len(floor)), floor)
    wrapped = np.pad(power, 4, "wrap").astype(np.float64)
    spread = np.maximum(power, cv2.GaussianBlur(wrapped, (0, 0), 1)[4:-4, 4:-4])
    # The picture's own long edges make peaks too, at low frequencies, where moiré is slight.
    return (own / (spread + 1e-20)).clip(np.interp(radii / first, [0.4, 0.6], [1, 0]), 1)


def _notches(power: np.ndarray, pitch: float) -> np.ndarray:
    """A filter that takes only the peaks, since a faint texture hides none of the picture."""
    radii = abs(_frequencies(len(power))) * pitch / len(power)
    logs = np.log(np.pad(power, 12, "wrap") + 1e-20)
    around = np.exp(cv2.GaussianBlur(logs, (0, 0), 4))[12:-12, 12:-12]
    return np.maximum(np.minimum(4 * around / (power + 1e-20), 1), radii < 0.6)


def _kernel(gain: np.ndarray) -> np.ndarray:
    kernel = np.fft.fftshift(np.fft.ifft2(gain).real)[1:, 1:]
    kernel *= np.outer(*[np.hanning(len(kernel)) ** 0.5] * 2)
    return (kernel / kernel.sum()).astype(np.float32)


def descreened(pixels: np.ndarray, progress: Progress = ignore_progress) -> np.ndarray:
    """The same array, if it has no screen."""
    if not (pitch := screen_pitch(pixels)):
        return pixels
    if pitch > _WINDOW / _FEWEST_WAVES:  # such a scan holds no detail that a reduced copy lacks
        return resize(descreened(_reduced(pixels), progress), (pixels.shape[1], pixels.shape[0]))
    powers = _spectra(_windows(pixels, _WINDOW, 6)).mean(0)
    waves = abs(_frequencies(side := len(powers[0])))
    is_faint = powers[0][waves > 0.8 * side / pitch].max() < _PRINTED**2
    gains = np.array([(_notches if is_faint else _gain)(power, pitch) for power in powers])
    kernels = [_kernel(gain) for gain in gains]
    # No linear filter parts the sidebands from detail, so a bilateral one takes what is left.
    left = 0.1 * len(gains) * np.sqrt((powers * (1 - gains) ** 2).sum())
    smooth = np.empty_like(pixels)

    def descreen(tile: Tile) -> None:
        planes = _planes(to_floats(pixels[tile.outer]))
        made = cv2.merge([cv2.filter2D(x, -1, k) for x, k in zip(planes, kernels, strict=True)])
        made = made if pixels.ndim == 2 else cv2.transform(made, np.linalg.inv(_OPPONENT))
        if not is_faint:
            made = cv2.bilateralFilter(made, -1, float(left), min(3, 0.45 * pitch))
        smooth[tile.inner] = to_integers(made[tile.kept], pixels.dtype)

    map_cores(descreen, tiles(pixels.shape, _TILE, _WINDOW // 2), progress)
    return smooth


def descreened_face(face: np.ndarray) -> np.ndarray:
    """An aligned face, blurred just enough that a model does not take its dots for detail."""
    side = len(face)
    skin = face[3 * side // 8 : 7 * side // 8, side // 4 : 3 * side // 4]
    pitch = _pitch_in(_spectra(to_floats(skin).mean(2)), _FAINTEST_ON_A_FACE)
    return cv2.GaussianBlur(face, (0, 0), 0.45 * pitch) if pitch and pitch <= 16 else face
