"""What restoring gains on real footage that was halved in size and compressed with H.264 at CRF 30.

    python benchmarks/video.py CLIP... [--start FRAME] [--frames COUNT]

Scores are of a square around the largest face, against the original. Flicker is the root mean
square of the change in the error from one frame to the next. The input is enlarged bicubically.
"""

import argparse
import io
from itertools import islice
from pathlib import Path

import av
import cv2
import numpy as np
import torch

from bfrffusion import Restorer
from bfrffusion.devices import tune_allocator
from bfrffusion.media.picture import resize
from bfrffusion.media.tensors import to_batch
from bfrffusion.models.outside.perceptual import Perceptual


def frames_of(file, start=0, count=None):
    with av.open(file) as video:
        frames = islice(video.decode(video=0), start, count and start + count)
        return [frame.to_ndarray(format="rgb24") for frame in frames]


def compressed(frames):
    size = {"width": frames[0].shape[1] // 4 * 2, "height": len(frames[0]) // 4 * 2}
    with av.open(file := io.BytesIO(), "w", "mp4") as video:
        stream = video.add_stream("libx264", 25, {"crf": "30", "threads": "1"}, **size)
        for frame in frames:
            small = resize(frame, tuple(size.values()))
            video.mux(stream.encode(av.VideoFrame.from_ndarray(small, "rgb24")))
        video.mux(stream.encode())
    file.seek(0)
    return frames_of(file)


def square_around(face):
    x, y, width, height = face.box
    half = round(0.6 * height)
    left, top = max(0, round(x + width / 2) - half), max(0, round(y + height / 2) - half)
    return np.s_[top : top + 2 * half, left : left + 2 * half]


def scores(frames, truths, squares):
    errors = [frame - truth.astype(np.float32) for frame, truth in zip(frames, truths, strict=True)]
    rows = [
        [
            cv2.PSNR(frames[n][square], truths[n][square]),
            float(lpips(to_batch([frames[n][square]]), to_batch([truths[n][square]]))),
            np.mean((errors[n][square] - errors[n - 1][square]) ** 2),
        ]
        for n, square in squares.items()
    ]
    psnr, distance, flicker = np.mean(rows, 0)
    return psnr, distance, flicker**0.5


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("clips", type=Path, nargs="+")
parser.add_argument("--start", type=int, default=95)
parser.add_argument("--frames", type=int, default=24)
parser.add_argument("--model", default="compact")
options = parser.parse_args()

torch.set_grad_enabled(False)
tune_allocator()
restorer, lpips = Restorer.load(options.model, upscaler="bicubic"), Perceptual()
for clip in options.clips:
    originals = frames_of(clip, options.start, options.frames)
    small = compressed(originals)
    originals = [frame[: 2 * len(small[0]), : 2 * small[0].shape[1]] for frame in originals]
    squares = {
        number: square_around(max(faces, key=lambda face: face.box[3]))
        for number, frame in enumerate(originals)
        if number % 2 and (faces := restorer.plan(frame).faces)
    }
    plain = [resize(frame, originals[0].shape[1::-1]) for frame in small]
    restored = [result.after.pixels for result in restorer.restore_frames(small, 2)]
    before, after = (scores(frames, originals, squares) for frames in (plain, restored))
    print(
        f"{clip.name}: PSNR {before[0]:.2f} to {after[0]:.2f}, LPIPS {after[1] / before[1]:.0%}"
        f" of the input's, flicker {after[2] / before[2]:.2f} times"
    )
