"""Taking frames to RGB and back, so that what is not changed on the way comes back as it was."""

import av
import cv2
import numpy as np
from av.video.reformatter import ColorRange, Colorspace, Interpolation, VideoReformatter

from bfrffusion.media.picture import resize
from bfrffusion.media.video_codecs import Coding

_CAREFULLY = Interpolation.BICUBIC | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
_RGB, _BT601 = 0, 6
_MARGIN, _BLOCK = 16, 64  # pixels: how far a change of colour spreads, and a grid for regions
_MATRICES = {1: Colorspace.ITU709, 4: Colorspace.FCC, 7: Colorspace.SMPTE240M, 9: Colorspace.BT2020}


class Converter:
    """Gives every frame the layout of `coding`, the colours of the first frame, and one size."""

    def __init__(self, first: av.VideoFrame, coding: Coding) -> None:
        self._layout, self._any_size = coding.layout, coding.encoder == "ffv1"
        self.size: tuple[int, int] | None = None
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

    def upright(self, frame: av.VideoFrame) -> np.ndarray:
        """In RGB, of 8 or 16 bits."""
        rgb = "rgb48le" if frame.format.components[0].bits > 8 else "rgb24"
        frame.chroma_location = 0  # or colour is moved to another place between the pixels
        pixels = self._to_rgb.reformat(frame, format=rgb, interpolation=_CAREFULLY).to_ndarray()
        return np.ascontiguousarray(np.rot90(pixels, _turns(frame)))

    def changed(self, frame: av.VideoFrame, before: np.ndarray, after: np.ndarray) -> av.VideoFrame:
        """`before` is what `upright` gave, and `after` is what became of that."""
        before, after = (np.ascontiguousarray(np.rot90(x, -_turns(frame))) for x in (before, after))
        if not self._any_size:  # colour that is shared by two pixels needs even sides
            rows = len(after) % (2 // self._layout.chroma_height(2))
            columns = after.shape[1] % (2 // self._layout.chroma_width(2))
            after = cv2.copyMakeBorder(after, 0, rows, 0, columns, cv2.BORDER_REPLICATE)
        self.size = self.size or (after.shape[1], len(after))
        if self._layout.is_rgb:
            made = self._coded(self._out, _frame_of(after), self.size)
        elif before.shape == after.shape and self.size == (frame.width, frame.height):
            made = self._patched(frame, before, after)
        else:
            made = self._resized(frame, before, after)
        self.tag(made)  # ProRes takes its tags from each frame
        return made

    def tag(self, made: av.VideoFrame | av.VideoCodecContext) -> None:
        made.color_primaries, made.color_trc = self._first.color_primaries, self._first.color_trc
        made.colorspace, made.color_range = self._colorspace, self._range

    def _patched(self, frame: av.VideoFrame, old: np.ndarray, new: np.ndarray) -> av.VideoFrame:
        """The frame's own values plus the change, of which only the region is converted."""
        made = av.VideoFrame(frame.width, frame.height, self._layout.name)
        for plane, true in zip(
            _planes(made), _planes(self._coded(self._direct, frame)), strict=True
        ):
            plane[:] = true
        rows, columns = region = changed_region(old, new)
        if not old[region].size:
            return made
        olds = _planes(self._coded(self._back, _frame_of(old[region])))
        news = _planes(self._coded(self._out, _frame_of(new[region])))
        colour = self._layout.chroma_height(rows.start), self._layout.chroma_width(columns.start)
        corners = (rows.start, columns.start), colour, colour
        for plane, (top, left), was, now in zip(_planes(made), corners, olds, news, strict=False):
            part = plane[top : top + len(now), left : left + now.shape[1]]
            self._add(part, np.subtract(now, was, dtype=np.float32))
        return made

    def _resized(self, frame: av.VideoFrame, old: np.ndarray, new: np.ndarray) -> av.VideoFrame:
        """With what RGB rounds, blurs or clips away, such as levels above white, put back."""
        true, back = self._coded(self._direct, frame), self._coded(self._back, _frame_of(old))
        made = self._coded(self._out, _frame_of(new), self.size)
        for plane, one, other in zip(*map(_planes, (made, true, back)), strict=True):
            error = np.subtract(one, other, dtype=np.float32)
            self._add(plane, resize(error, (plane.shape[1], len(plane))))
        return made

    def _add(self, plane: np.ndarray, change: np.ndarray) -> None:
        plane[:] = (plane + change).round().clip(0, 2 ** self._layout.components[0].bits - 1)

    def _coded(
        self,
        reformatter: VideoReformatter,
        frame: av.VideoFrame,
        size: tuple[int, int] | None = None,
    ) -> av.VideoFrame:
        matrix = _MATRICES.get(self._colorspace, Colorspace.ITU601)
        return reformatter.reformat(
            frame,
            *(size or (frame.width, frame.height)),
            self._layout,
            src_colorspace=None if frame.format.is_rgb else matrix,
            dst_colorspace=None if self._layout.is_rgb else matrix,
            src_color_range=frame.color_range,
            dst_color_range=self._range,
            interpolation=_CAREFULLY,
        )


def _turns(frame: av.VideoFrame) -> int:
    return round(frame.rotation / 90)


def _frame_of(pixels: np.ndarray) -> av.VideoFrame:
    layout = "rgb24" if pixels.dtype == np.uint8 else "rgb48le"
    return av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), layout)


def changed_region(old: np.ndarray, new: np.ndarray) -> tuple[slice, slice]:
    """In whole blocks, so that its size seldom changes and the converters keep their tables."""

    def span(start: int, length: int) -> slice:
        first, last = max(0, start - _MARGIN) // _BLOCK, (start + length + _MARGIN) // _BLOCK
        return slice(first * _BLOCK, (last + 1) * _BLOCK if length else 0)

    left, top, width, height = cv2.boundingRect(
        np.ascontiguousarray(old != new).view(np.uint8).reshape(len(old), -1)
    )
    return span(top, height), span(left // 3, (width + 2) // 3)


def _planes(frame: av.VideoFrame) -> list[np.ndarray]:
    kind = "<u2" if frame.format.components[0].bits > 8 else "u1"
    return [np.frombuffer(p, kind).reshape(p.height, -1)[:, : p.width] for p in frame.planes]
