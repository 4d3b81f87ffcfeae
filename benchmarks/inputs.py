"""Pictures and videos to time, made from scikit-image's public-domain samples."""

import av
import cv2
import numpy as np
import skimage.data
from PIL import Image

HEAD = Image.fromarray(skimage.data.astronaut()[:256, 96:352])


def group_photo(size, columns, rows, side):
    """Heads of `side` pixels in a grid, on a background with a camera's noise."""
    picture = Image.fromarray(skimage.data.coffee()).resize(size)
    for column in range(columns):
        for row in range(rows):
            x, y = (column + 0.5) * size[0] / columns, (row + 0.5) * size[1] / rows
            picture.paste(HEAD.resize((side, side)), (int(x - side / 2), int(y - side / 2)))
    return with_noise(np.asarray(picture))


def with_noise(rgb):
    noise = np.random.default_rng(0).integers(0, 8, rgb.shape, np.uint8)
    return Image.fromarray(cv2.add(rgb, noise))


def write_noise(folder, count, side, seed=0):
    """In subfolders of a thousand."""
    rng = np.random.default_rng(seed)
    for number in range(count):
        path = folder / str(number // 1000) / f"{number}.bmp"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(256, size=(side, side, 3), dtype=np.uint8)).save(path)
    return folder


def write_video(path, frames):
    """1280 x 720, with one face that sways."""
    still = np.asarray(group_photo((1280, 720), 1, 1, 400))
    with av.open(path, "w") as file:
        stream = file.add_stream("libx264", 25, {"preset": "ultrafast"}, width=1280, height=720)
        for number in range(frames):
            frame = np.roll(still, round(20 * np.sin(number / 10)), 1)
            file.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        file.mux(stream.encode())
    return path
