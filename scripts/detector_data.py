"""Turns public data sets into a folder of labelled photographs for `bfrffusion train detector`.

Landmarks that a set lacks, and boxes that it lacks, are model-labelled by YuNet.
"""

import argparse
import zlib
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import scipy.io

from bfrffusion.data.face_labels import FaceLabel, Labels
from bfrffusion.media.folders import pictures_in
from bfrffusion.media.picture import resize, zoomed
from bfrffusion.media.reading import read_picture
from bfrffusion.models.detector.pyramid import MIRRORED_ORDER, Pose, Pyramid, direction_of
from bfrffusion.models.detector.yunet import YuNet

SPAN, SIDE = 1.7, 128  # the close-up on which YuNet's landmarks lie nearest to people's
LAST_ANIMAL = "n02655020"  # ImageNet's classes up to this one are animals


def part_of(name: str) -> str:
    """A fifth of the pictures that can be measured on is for tests, and a tenth for tuning."""
    return {0: "test", 1: "test", 2: "tune"}.get(zlib.crc32(name.encode()) % 10, "train")


def measured(pyramid: Pyramid, pose: Pose, yunet: YuNet) -> np.ndarray | None:
    """Landmarks from a close-up and its mirror image, if YuNet is sure of both."""
    for _ in range(2):  # YuNet underrates a tilt, so it looks again at the straightened head
        close_up, views = pyramid.close_up(pose, SPAN, SIDE), []
        for mirrored in (False, True):
            rows = yunet(close_up[:, ::-1] if mirrored else close_up)
            points = rows[rows[:, 14] > 0.7, 4:14].reshape(-1, 5, 2) - (SIDE - 1) / 2
            points = points @ [1, 1j] * SPAN / SIDE
            points = points[abs(points.mean(1)) < 0.35]
            if not len(points):
                return None
            views.append(-points[0].conj()[MIRRORED_ORDER] if mirrored else points[0])
        landmarks = pose.to_picture(np.mean(views, 0))
        before, pose = pose, Pose(pose.centre, pose.size * direction_of(landmarks))
        if abs(np.angle(pose.axis / before.axis)) < 0.12:
            break
    return landmarks


def pairs(points: np.ndarray) -> list[tuple[float, float]]:
    return [(round(point.real, 2), round(point.imag, 2)) for point in points]


def with_landmarks(faces: list[FaceLabel], rgb: np.ndarray, yunet: YuNet) -> Labels:
    pyramid = Pyramid(rgb)
    for face in faces:
        wanted = not face.ignore and face.pose.size >= 28
        if wanted and (points := measured(pyramid, face.pose, yunet)) is not None:
            face.landmarks, face.model_labelled = pairs(points), True
    return Labels(faces=faces)


def possible_faces(rgb: np.ndarray, yunet: YuNet, lowest: float = 0.55) -> list[FaceLabel]:
    return [FaceLabel(box=row[:4].round(1), ignore=True) for row in yunet(rgb) if row[14] > lowest]


def wider_boxes(file: Path) -> Iterator[tuple[str, list[FaceLabel]]]:
    """From wider_face_train.mat or wider_face_val.mat."""
    content = scipy.io.loadmat(file)
    lists = (content[key][:, 0] for key in ("file_list", "face_bbx_list", "invalid_label_list"))
    for event in zip(*lists, strict=True):
        for (name,), boxes, invalid in zip(*(each[:, 0] for each in event), strict=True):
            faces = zip(boxes.tolist(), invalid.ravel(), strict=True)
            yield name, [FaceLabel(box=b, ignore=bool(i)) for b, i in faces if min(b[2:]) > 0]


def shrunk(rgb: np.ndarray, zoom: float) -> np.ndarray:
    """Small files decode quickly."""
    return resize(rgb, zoomed(rgb.shape[1::-1], min(1, zoom)))


def write(output: Path, name: str, picture: np.ndarray | Path, labels: Labels) -> None:
    path = output / f"{name}.jpg"
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(picture, Path):
        picture.copy(path)
    else:
        cv2.imwrite(path, picture[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 95])
    path.with_suffix(".json").write_text(labels.model_dump_json(exclude_defaults=True))


def wider(folder: Path, boxes: Path, output: Path, yunet: YuNet) -> None:
    files = {file.stem: file for file in pictures_in(folder)}
    for name, faces in wider_boxes(boxes):
        if name in files:
            # YuNet was trained on WIDER's training set, so only the rest can compare the two.
            part = part_of(name) if "val" in boxes.stem else "train"
            labels = with_landmarks(faces, read_picture(files[name]).rgb(), yunet)
            write(output, f"{part}/wider/{name}", files[name], labels)


def ibug(folder: Path, output: Path, yunet: YuNet) -> None:
    for file in pictures_in(folder):
        if not (points_file := file.with_suffix(".pts")).is_file():
            continue
        # The points count from one.
        points = (np.loadtxt(points_file, skiprows=3, max_rows=68) - 1) @ [1, 1j]
        five = np.array([points[36:42].mean(), points[42:48].mean(), *points[[30, 48, 54]]])
        whole = read_picture(file).rgb()
        rgb = shrunk(whole, 110 / abs(points[8] - points[19]))
        five = (five + 0.5 + 0.5j) * len(rgb) / len(whole) - 0.5 - 0.5j
        faces = possible_faces(rgb, yunet)
        own = min(faces, key=lambda face: abs(face.pose.centre - five.mean()), default=None)
        if own and abs(own.pose.centre - five.mean()) < 0.4 * own.pose.size:
            own.landmarks, own.ignore = pairs(five), False
            name = f"{file.parent.name}_{file.stem}"
            part = "test" if file.parent.name == "testset" else "train"
            if file.parent.name not in ("testset", "trainset") and part_of(name) == "test":
                part = "test"
            write(output, f"{part}/ibug/{name}", rgb, Labels(faces=faces))


def aligned(folder: Path, output: Path, yunet: YuNet) -> None:
    for file in pictures_in(folder):
        rgb = resize(read_picture(file).rgb(), (192, 192))
        if faces := possible_faces(rgb, yunet):
            max(faces, key=lambda face: face.pose.size).ignore = False
            write(output, f"train/aligned/{file.stem}", rgb, with_landmarks(faces, rgb, yunet))


def others(folder: Path, output: Path, yunet: YuNet) -> None:
    """Pets, plants and things. Any people in them are left unlabelled."""
    for file in pictures_in(folder):
        rgb = read_picture(file).rgb()
        rgb = shrunk(rgb, 640 / max(rgb.shape))
        # YuNet takes many an animal's face for a person's, and those are the ones to learn from.
        is_animal = "n01" <= file.stem[: len(LAST_ANIMAL)] <= LAST_ANIMAL
        faces = possible_faces(rgb, yunet, 0.88 if is_animal else 0.55)
        part = "test" if part_of(file.stem) == "tune" else "train"
        write(output, f"{part}/others/{file.stem}", rgb, Labels(faces=faces))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="gets train/, tune/ and test/")
    parser.add_argument("--yunet", type=Path, required=True, help="YuNet's ONNX file")
    several = {"type": Path, "action": "append", "default": []}
    parser.add_argument("--wider", nargs=2, metavar=("IMAGES", "MAT"), **several)
    parser.add_argument("--ibug", help="pictures with .pts files", **several)
    parser.add_argument("--aligned", help="faces on the FFHQ template", **several)
    parser.add_argument("--others", help="photographs of other things", **several)
    options = parser.parse_args()
    yunet = YuNet(options.yunet)
    for folder, boxes in options.wider:
        wider(folder, boxes, options.output, yunet)
    for convert in (ibug, aligned, others):
        for folder in getattr(options, convert.__name__):
            convert(folder, options.output, yunet)


if __name__ == "__main__":
    main()
