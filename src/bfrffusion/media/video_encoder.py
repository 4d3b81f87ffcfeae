"""Encoding changed frames so that they play as the old ones did."""

from collections.abc import Callable
from fractions import Fraction

import av
import numpy as np
from av.container import OutputContainer
from av.sidedata.sidedata import Type as SideData
from av.video.reformatter import ColorRange, Colorspace, Interpolation, VideoReformatter

from bfrffusion.errors import PictureError
from bfrffusion.media.picture import Picture

_USUAL_RATE = Fraction(25)
_H264 = "libx264", {"crf": "16", "preset": "fast"}
_FINEST = {"qmin": "2", "qmax": "2"}
_ENCODERS = {
    "avi": ("libx264", _H264[1] | {"bf": "0"}),  # AVI cannot put reordered frames back in order
    "asf": ("wmv2", _FINEST),
    "mpeg": ("mpeg2video", _FINEST),
    "vob": ("mpeg2video", _FINEST),
    "webm": ("libvpx-vp9", {"crf": "20", "b": "0", "cpu-used": "4", "row-mt": "1"}),
}
# Without these, every round trip through RGB darkens the picture a little.
_CAREFULLY = Interpolation.BICUBIC | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
_BT601 = 6
_MATRICES = {1: Colorspace.ITU709, 4: Colorspace.FCC, 7: Colorspace.SMPTE240M, 9: Colorspace.BT2020}
_COLOUR_TAGS = "color_primaries", "color_trc"


class VideoEncoder:
    """Keeps each frame's time, and the first one's size, depth, colours and rotation."""

    def __init__(self, source: av.VideoStream, made: OutputContainer, kind: str) -> None:
        codec, options = _ENCODERS.get(kind, _H264)
        rate = source.guessed_rate or _USUAL_RATE
        assert source.time_base
        self._tick = 1 / rate if codec == "mpeg2video" else source.time_base  # it counts in frames
        stream = made.add_stream(codec, rate, options, time_base=self._tick)
        assert isinstance(stream, av.VideoStream)
        self.source, self.made, self.stream, self.frames = source, made, stream, 0
        self._next_time, self._last_time = 0, -(2**63)
        self._durations: dict[int, int] = {}
        self._to_rgb, self._to_yuv = VideoReformatter(), VideoReformatter()

    def write(self, frame: av.VideoFrame, change: Callable[[Picture], Picture]) -> None:
        deep = frame.format.components[0].bits > 8
        layout, turns = "rgb48le" if deep else "rgb24", round(frame.rotation / 90)
        stored = self._to_rgb.reformat(frame, format=layout, interpolation=_CAREFULLY).to_ndarray()
        upright = change(Picture(np.ascontiguousarray(np.rot90(stored, turns)))).pixels
        stored = np.rot90(upright, -turns)
        # The colour layout that every player knows needs even sides.
        even = np.pad(stored, [(0, len(stored) % 2), (0, stored.shape[1] % 2), (0, 0)], "edge")
        made = av.VideoFrame.from_ndarray(np.ascontiguousarray(even), layout)
        if not self.frames:
            self._describe(frame, made.width, made.height, deep)
        context = self.stream.codec_context
        made = self._to_yuv.reformat(
            made,
            context.width,
            context.height,
            context.pix_fmt,
            dst_colorspace=self._matrix,
            dst_color_range=context.color_range,
            interpolation=_CAREFULLY,
        )
        made.pts, made.time_base = self._time_of(frame), self._tick
        self.frames += 1
        self.encode(made)

    def encode(self, frame: av.VideoFrame | None) -> None:
        """None ends the stream."""
        try:
            packets = self.stream.encode(frame)
        except av.FFmpegError as error:
            raise PictureError("its frames do not fit that container; try --format mkv.") from error
        for packet in packets:
            # Encoders take every frame to be as long as the average one.
            packet.duration = self._durations.pop(packet.pts or 0, 0) or packet.duration
            self.made.mux(packet)

    def _time_of(self, frame: av.VideoFrame) -> int:
        ticks = (frame.time_base or self._tick) / self._tick
        time = self._next_time if frame.pts is None else round(frame.pts * ticks)
        if time <= self._last_time:  # AVI and MPEG streams give some frames none, or a wrong one
            time = self._next_time
        self._durations[time] = round(frame.duration * ticks)
        self._last_time, self._next_time = time, time + max(1, self._durations[time])
        return time

    def _describe(self, frame: av.VideoFrame, width: int, height: int, deep: bool) -> None:
        context = self.stream.codec_context
        context.width, context.height = width, height
        context.pix_fmt = "yuv420p10le" if deep else "yuv420p"
        for tag in _COLOUR_TAGS:
            setattr(context, tag, getattr(frame, tag))
        self._matrix = _MATRICES.get(frame.colorspace, Colorspace.ITU601)
        context.colorspace = _BT601 if frame.format.is_rgb else frame.colorspace
        context.color_range = ColorRange.MPEG if frame.format.is_rgb else frame.color_range
        if ratio := self.source.sample_aspect_ratio:
            context.sample_aspect_ratio = ratio
        if matrix := frame.side_data.get(SideData.DISPLAYMATRIX):
            self.stream.set_display_matrix(np.frombuffer(bytes(matrix), np.int32).tolist())
        self.stream.metadata.update(self.source.metadata)
