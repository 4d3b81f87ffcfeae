"""Taking frames to RGB and back, so that what is not changed on the way comes back as it was."""

from collections.abc import Callable

import av
import numpy as np
from av.video.reformatter import ColorRange, Colorspace, Interpolation, VideoReformatter

from bfrffusion.media.picture import Picture, resize
from bfrffusion.media.video_codecs import Coding

_CAREFULLY = Interpolation.BICUBIC | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
_RGB, _BT601 = 0, 6
_MATRICES = {1: Colorspace.ITU709, 4: Colorspace.FCC, 7: Colorspace.SMPTE240M, 9: Colorspace.BT2020}


class Converter:
    """Gives every frame the layout of `coding`, the colours of the first frame, and one size."""

    def __init__(self, first: av.VideoFrame, coding: Coding) -> None:
        self._layout, self._any_size = coding.layout, coding.encoder == "ffv1"
        self._size: tuple[int, int] | None = None
        self._first = first
        self._colorspace, self._range = first.colorspace, first.color_range
        if self._layout.is_rgb:
            self._colorspace, self._range = _RGB, ColorRange.JPEG
        elif first.format.is_rgb or first.format.has_palette:
            self._colorspace, self._range = _BT601, ColorRange.MPEG
        elif coding.limited_range:
            self._range = ColorRange.MPEG
        elif first.format.name.startswith("gray"):  # which FFmpeg takes as full, whatever it says
            self._range = ColorRange.JPEG
        # One for each step, because each keeps the tables of its last conversion.
        self._to_rgb, self._direct, self._back, self._out = (VideoReformatter() for _ in range(4))

    def changed(self, frame: av.VideoFrame, change: Callable[[Picture], Picture]) -> av.VideoFrame:
        """`change` is given the frame upright."""
        rgb = "rgb48le" if frame.format.components[0].bits > 8 else "rgb24"
        frame.chroma_location = 0  # or colour is moved to another place between the pixels
        before = self._to_rgb.reformat(frame, format=rgb, interpolation=_CAREFULLY)
        errors = [] if self._layout.is_rgb else self._round_trip_errors(frame, before)
        turns = round(frame.rotation / 90)
        upright = Picture(np.ascontiguousarray(np.rot90(before.to_ndarray(), turns)))
        pixels = np.rot90(change(upright).pixels, -turns)
        if not self._any_size:  # colour that is shared by two pixels needs even sides
            rows = len(pixels) % (2 // self._layout.chroma_height(2))
            columns = pixels.shape[1] % (2 // self._layout.chroma_width(2))
            pixels = np.pad(pixels, [(0, rows), (0, columns), (0, 0)], "edge")
        after = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), rgb)
        self._size = self._size or (after.width, after.height)
        made = self._coded(self._out, after, self._size)
        white = 2 ** self._layout.components[0].bits - 1
        for plane, error in zip(_planes(made) if errors else [], errors, strict=True):
            plane[:] = (plane + resize(error, (plane.shape[1], len(plane)))).round().clip(0, white)
        self.tag(made)  # ProRes takes its tags from each frame
        return made

    def tag(self, made: av.VideoFrame | av.VideoCodecContext) -> None:
        made.color_primaries, made.color_trc = self._first.color_primaries, self._first.color_trc
        made.colorspace, made.color_range = self._colorspace, self._range

    def _round_trip_errors(self, frame: av.VideoFrame, rgb: av.VideoFrame) -> list[np.ndarray]:
        """What RGB rounds, blurs or clips away, such as levels above white."""
        size = frame.width, frame.height
        true, back = self._coded(self._direct, frame, size), self._coded(self._back, rgb, size)
        pairs = zip(_planes(true), _planes(back), strict=True)
        return [np.subtract(one, other, dtype=np.float32) for one, other in pairs]

    def _coded(
        self, reformatter: VideoReformatter, frame: av.VideoFrame, size: tuple[int, int]
    ) -> av.VideoFrame:
        matrix = _MATRICES.get(self._colorspace, Colorspace.ITU601)
        return reformatter.reformat(
            frame,
            *size,
            self._layout,
            src_colorspace=None if frame.format.is_rgb else matrix,
            dst_colorspace=None if self._layout.is_rgb else matrix,
            src_color_range=frame.color_range,
            dst_color_range=self._range,
            interpolation=_CAREFULLY,
        )


def _planes(frame: av.VideoFrame) -> list[np.ndarray]:
    kind = "<u2" if frame.format.components[0].bits > 8 else "u1"
    return [np.frombuffer(p, kind).reshape(p.height, -1)[:, : p.width] for p in frame.planes]
