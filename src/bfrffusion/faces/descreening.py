"""Taking a printer's screen off an aligned face, since a network may take its dots for detail."""

import cv2
import numpy as np

_PITCHES = 2.5, 16  # pixels; a face's own features could pass for a coarser screen
_FAINTEST = 3  # amplitude of each of a screen's two waves, out of 255
_PROMINENCE = 6  # of a wave, over others of its pitch
_BLUR = 0.45  # pitches; this leaves 2% of the screen


def screen_pitch(face: np.ndarray) -> float | None:
    """The distance between the dots on the skin of an RGB face in 8 bits, if it has any."""
    side = len(face)
    grey = face[3 * side // 8 : 7 * side // 8, side // 4 : 3 * side // 4].mean(2)
    window = np.outer(*map(np.hanning, grey.shape))
    waves = abs(np.fft.fft2((grey - grey.mean()) * window)) * 2 / window.sum()
    down, across = np.meshgrid(*map(np.fft.fftfreq, grey.shape), indexing="ij")
    frequency = across + 1j * down
    waves[(abs(frequency) < 1 / _PITCHES[1]) | (abs(frequency) > 1 / _PITCHES[0])] = 0
    first = frequency.flat[waves.argmax()]
    # Dots have a second wave at right angles, which stripes and the bars of a fence lack.
    second = waves[abs(frequency - 1j * first) <= 1.5 / len(grey)].max()
    others = np.median(waves[abs(abs(frequency) - abs(first)) <= 1 / len(grey)])
    return float(1 / abs(first)) if second > max(_FAINTEST, _PROMINENCE * others) else None


def descreened(face: np.ndarray) -> np.ndarray:
    """The face itself if it has no screen."""
    pitch = screen_pitch(face)
    return cv2.GaussianBlur(face, (0, 0), _BLUR * pitch) if pitch else face
