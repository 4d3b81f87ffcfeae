"""Encoding changed frames so that they play as the old ones did."""

from collections import deque
from fractions import Fraction
from typing import Any

import av
import numpy as np
from av.container import OutputContainer
from av.sidedata.sidedata import Type as SideData
from av.video.frame import PictureType

from bfrffusion.media.video_checkpoint import Checkpoint, Packet
from bfrffusion.media.video_codecs import PARAMETER_NAMES, choose, settings
from bfrffusion.media.video_colour import Converter
from bfrffusion.media.video_hdr import keep_hdr
from bfrffusion.media.video_reading import Survey

_FINEST_AVI_TICK = Fraction(1, 600)
_SEGMENT = 250  # frames: x264's own distance between key frames, so that segments cost no space
_FIRST_FILL = 0.75  # of the rate's buffer, as FFmpeg has it
_KEY_FRAME_SHARE = 0.1  # of the rate, granted on top so that a segment's start is not starved
_LOOKAHEAD = 30  # frames, in x264's fast preset


class VideoEncoder:
    """Keeps each frame's time, and the first one's size, colours and rotation.

    Each segment has an encoder of its own, which takes over the last one's clock and rate.
    """

    def __init__(
        self, source: av.VideoStream, facts: Survey, writer: OutputContainer, checkpoint: Checkpoint
    ) -> None:
        self._checkpoint = checkpoint
        self._source, self._facts, self._kind = source, facts, writer.format.name
        self._coding = choose(source, facts, writer)
        self.converter = Converter(facts.first, self._coding)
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
        self._unused_times = deque[int]()
        """Those of frames, that no packet has had as its decoding time."""
        self._context: av.VideoCodecContext | None = None
        self._last: av.VideoFrame | None = None
        self._options: dict[str, str] = {}
        self._reserve = 0.0
        """The bits in the rate's buffer."""

    def encode(
        self, frame: av.VideoFrame, before: np.ndarray, after: np.ndarray
    ) -> list[av.Packet[Any]]:
        made = self.converter.changed(frame, before, after)
        if not self.frames:
            self._describe(made.width, made.height)
        context = self._context = self._context or self._new_context()
        time, duration = self._time_of(frame)
        made.pts = self.frames if self._counts_frames else time
        made.time_base = context.time_base
        self._times[made.pts] = time, duration
        packets, self._last = self._timed(context.encode(made)), made
        if is_last := (self.frames + 1) % _SEGMENT == 0:
            packets += self._flushed()
        self._checkpoint.add_packets(self.frames, packets)
        self.frames += 1
        if is_last:
            self._checkpoint.end_segment(self.frames, (made.width, made.height))
        return list(map(self._for_stream, packets))

    def replay(self, frame: av.VideoFrame) -> list[av.Packet[Any]]:
        """In place of `encode`, for a frame of a segment that an earlier run finished."""
        if not self.frames:
            self.converter.size = self._checkpoint.size
            self._describe(*self._checkpoint.size)
        self._time_of(frame)
        packets = self._checkpoint.packets(self.frames)
        for packet in packets:
            self._count(packet)
        self.frames += 1
        return list(map(self._for_stream, packets))

    def finish(self) -> list[av.Packet[Any]]:
        return list(map(self._for_stream, self._flushed()))

    def _flushed(self) -> list[Packet]:
        context, self._context = self._context, None
        if not context:
            return []
        packets = []
        if self._coding.encoder == "libx264" and "bufsize" in self._options and self._last:
            # x264 starves the last frames that it sees, to refill its buffer. So it sees copies
            # of the last one, from a key frame on, whose packets are dropped.
            for number in range(_LOOKAHEAD):
                self._last.pts = self._next_time + number * (self._next_time - self._last_time)
                self._last.pict_type = PictureType.NONE if number else PictureType.I
                packets += context.encode(self._last)
        packets += context.encode(None)
        return self._timed(packets[: len(self._times)])

    def _timed(self, packets: list[av.Packet[Any]]) -> list[Packet]:
        timed = []
        for packet in packets:
            # Encoders take every frame to be as long as the average one.
            time, duration = self._times.pop(packet.pts, (packet.pts or 0, 0))
            if self._counts_frames:  # which would put the picture up to half a frame out of step
                dts = time - round(1 / self._facts.rate / self._tick)
            elif self.frames >= _SEGMENT:  # a new encoder guesses times that may have passed
                dts = self._unused_times[0]
            else:
                dts = time if packet.dts is None else packet.dts
            timed.append(Packet(bytes(packet), time, dts, duration, packet.is_keyframe))
            self._count(timed[-1])
        return timed

    def _count(self, packet: Packet) -> None:
        while self._unused_times and self._unused_times[0] <= packet.dts:
            self._unused_times.popleft()
        if "bufsize" in self._options:
            rate = (1 + _KEY_FRAME_SHARE) * int(self._options["maxrate"])
            inflow = rate * float(packet.duration * self._tick)
            left = max(0, self._reserve - 8 * len(packet.data))
            self._reserve = min(left + inflow, int(self._options["bufsize"]))

    def _for_stream(self, packet: Packet) -> av.Packet[Any]:
        made: av.Packet[Any] = av.Packet(packet.data)
        made.stream, made.time_base, made.is_keyframe = self._stream, self._tick, packet.is_keyframe
        made.pts, made.dts, made.duration = packet.pts, packet.dts, packet.duration
        return made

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
        self._unused_times.append(time)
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
            name = PARAMETER_NAMES[coding.encoder].option
            options[name] = ":".join(filter(None, [options.get(name), *parameters]))
        self._options, self._reserve = options, _FIRST_FILL * int(options.get("bufsize", 0))
        self._configure(context, width, height)
        if matrix := first.side_data.get(SideData.DISPLAYMATRIX):
            self._stream.set_display_matrix(np.frombuffer(bytes(matrix), np.int32).tolist())
        self._stream.metadata.update(self._source.metadata)

    def _new_context(self) -> av.VideoCodecContext:
        """With the settings of the stream's own, which only writes the header."""
        own, context = self._stream.codec_context, av.CodecContext.create(self._coding.encoder, "w")
        assert isinstance(context, av.VideoCodecContext)
        context.flags, context.framerate = own.flags, own.framerate
        self._configure(context, own.width, own.height)
        if self.frames and "bufsize" in self._options:
            context.options["rc_init_occupancy"] = str(round(self._reserve))
        return context

    def _configure(self, context: av.VideoCodecContext, width: int, height: int) -> None:
        context.options = dict(self._options)
        context.time_base = 1 / self._facts.rate if self._counts_frames else self._tick
        context.width, context.height, context.pix_fmt = width, height, self._coding.layout.name
        self.converter.tag(context)
        context.chroma_sample_location = self._facts.first.chroma_location
        if ratio := self._source.sample_aspect_ratio:
            context.sample_aspect_ratio = ratio
