"""Encoding changed frames so that they play as the old ones did."""

from collections.abc import Callable
from fractions import Fraction
from typing import Any

import av
import numpy as np
from av.container import OutputContainer
from av.sidedata.sidedata import Type as SideData

from bfrffusion.media.picture import Picture
from bfrffusion.media.video_codecs import choose, settings
from bfrffusion.media.video_colour import Converter
from bfrffusion.media.video_hdr import keep_hdr
from bfrffusion.media.video_reading import Survey

_FINEST_AVI_TICK = Fraction(1, 600)
_PARAMETER_OPTIONS = {
    "libx264": "x264-params",
    "libx264rgb": "x264-params",
    "libx265": "x265-params",
}


class VideoEncoder:
    """Keeps each frame's time, and the first one's size, colours and rotation."""

    def __init__(self, source: av.VideoStream, facts: Survey, writer: OutputContainer) -> None:
        self._source, self._facts, self._kind = source, facts, writer.format.name
        self._coding = choose(source, facts, writer)
        self._converter = Converter(facts.first, self._coding)
        self._tick = Fraction(source.time_base.numerator, source.time_base.denominator)
        self.new_start: float | None = None
        """The time that becomes zero, in a container where every track starts at once."""
        if self._kind == "avi" and source.container.format.name != "avi":
            # Each tick without a frame is stored as an empty one.
            steady = abs(facts.seconds * facts.rate - facts.frames) < 0.5
            self._tick = 1 / facts.rate if steady else _FINEST_AVI_TICK
            self.new_start = self._seconds(facts.first) or 0
        stream = writer.add_stream(self._coding.encoder, facts.rate, time_base=self._tick)
        assert isinstance(stream, av.VideoStream)
        self._stream, self._counts_frames = stream, self._coding.encoder == "mpeg2video"
        self.frames, self.lost = 0, list(self._coding.lost)
        self._next_time, self._last_time = 0, -(2**63)
        self._times: dict[int | None, tuple[int, int]] = {}

    def encode(
        self, frame: av.VideoFrame, change: Callable[[Picture], Picture]
    ) -> list[av.Packet[Any]]:
        made = self._converter.changed(frame, change)
        if not self.frames:
            self._describe(made.width, made.height)
        time, duration = self._time_of(frame)
        made.pts = self.frames if self._counts_frames else time
        made.time_base = self._stream.codec_context.time_base
        self._times[made.pts] = time, duration
        self.frames += 1
        return self._timed(self._stream.encode(made))

    def finish(self) -> list[av.Packet[Any]]:
        return self._timed(self._stream.encode(None))

    def _timed(self, packets: list[av.Packet[Any]]) -> list[av.Packet[Any]]:
        for packet in packets:
            # Encoders take every frame to be as long as the average one.
            time, duration = self._times.pop(packet.pts, (packet.pts, 0))
            if self._counts_frames:  # which would put the picture up to half a frame out of step
                packet.time_base, packet.pts = self._tick, time
                packet.dts = (time or 0) - round(1 / self._facts.rate / self._tick)
            packet.duration = duration
        return packets

    def _seconds(self, frame: av.VideoFrame) -> float | None:
        if self._source.container.format.name != "avi":
            return frame.time
        # AVI holds only the order of frames, and FFmpeg's guess at their times is a frame late.
        if frame.dts is None:
            return None
        seconds = frame.dts * float(frame.time_base)
        return seconds - (self._facts.first.dts or 0) * float(self._source.time_base)

    def _time_of(self, frame: av.VideoFrame) -> tuple[int, int]:
        duration = round(frame.duration * (frame.time_base or self._tick) / self._tick)
        time = self._next_time
        if (seconds := self._seconds(frame)) is not None:
            time = round((seconds - (self.new_start or 0)) / self._tick)
        if time <= self._last_time:  # AVI and MPEG streams give some frames none, or a wrong one
            time = self._next_time
        duration = max(1, duration or round(1 / self._facts.rate / self._tick))
        self._last_time, self._next_time = time, time + duration
        return time, duration

    def _describe(self, width: int, height: int) -> None:
        first, coding, context = self._facts.first, self._coding, self._stream.codec_context
        parameters, lost = keep_hdr(first, self._source, self._stream)
        self.lost += lost
        options = settings(coding, self._source, self._facts, width * height)
        if self._kind == "avi":  # which cannot put reordered frames back in order
            options["bf"] = "0"
        if coding.encoder == "libx265":
            parameters.append("log-level=none")
            if self._kind in ("mov", "mp4"):  # Apple's players know no other tag
                context.codec_tag = "hvc1"
        if parameters:
            name = _PARAMETER_OPTIONS[coding.encoder]
            options[name] = ":".join(filter(None, [options.get(name), *parameters]))
        context.options = dict(options)
        context.time_base = 1 / self._facts.rate if self._counts_frames else self._tick
        context.width, context.height, context.pix_fmt = width, height, coding.layout.name
        self._converter.tag(context)
        context.chroma_sample_location = first.chroma_location
        if ratio := self._source.sample_aspect_ratio:
            context.sample_aspect_ratio = ratio
        if matrix := first.side_data.get(SideData.DISPLAYMATRIX):
            self._stream.set_display_matrix(np.frombuffer(bytes(matrix), np.int32).tolist())
        self._stream.metadata.update(self._source.metadata)
