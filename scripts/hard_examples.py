"""Adds to each photograph's labels what a detector finds hard, so that training shows it more:
the places that it most nearly takes for faces, and the faces that it nearly misses."""

import argparse
from pathlib import Path

import numpy as np
import torch

from bfrffusion.data.face_labels import FaceLabel, Labels, read_labels
from bfrffusion.devices import tune_allocator
from bfrffusion.files import atomic
from bfrffusion.media.folders import pictures_in
from bfrffusion.media.reading import read_picture
from bfrffusion.models.detector.finder import FaceFinder
from bfrffusion.models.detector.network import Detector
from bfrffusion.models.detector.proposals import proposed_by, search
from bfrffusion.models.detector.pyramid import Pose, Pyramid
from bfrffusion.models.detector.refining import look
from bfrffusion.models.detector.yunet import YuNet
from bfrffusion.models.loading import load_model_of

SMALLEST = 16  # pixels
PROPOSALS, KEPT = 36, 24  # for each photograph
LOWEST_LOGIT, LOOK_AGAIN = -2.5, -1.5


def yunet_score(pyramid: Pyramid, pose: Pose, yunet: YuNet) -> float:
    rows = yunet(pyramid.close_up(pose, 2, 64))
    centred = abs(rows[:, :2] + rows[:, 2:4] / 2 - 32).max(1) < 10
    return float(rows[centred, 14].max(initial=0))


@torch.inference_mode()
def grade(pyramid: Pyramid, labels: Labels, detector: Detector, yunet: YuNet) -> None:
    faces = [face for face in labels.faces if not face.ignore and face.pose.size >= SMALLEST]
    for face in labels.faces:
        face.difficulty = 0
    finds = look(detector.refiner, pyramid, [face.pose for face in faces])
    for face, find in zip(faces, finds, strict=True):
        doubt = 1 / (1 + np.exp(find.logit - 2))
        # Many a face that YuNet misses too is a smudge, with nothing to learn from.
        if doubt > 0.3 and yunet_score(pyramid, face.pose, yunet) < 0.7:
            doubt *= 0.3
        face.difficulty = round(float(doubt), 2)


@torch.inference_mode()
def mine(file: Path, pyramid: Pyramid, labels: Labels, detector: Detector, yunet: YuNet) -> None:
    centres, axes = np.array([face.pose for face in labels.faces], complex).reshape(-1, 2).T

    def is_free(pose: Pose) -> bool:
        return not pose.matches(centres, abs(axes)).any()

    proposals = search(pyramid, proposed_by(detector.proposer, LOWEST_LOGIT))
    poses = [pose for _, pose in proposals if is_free(pose)][:PROPOSALS]
    finds = sorted(look(detector.refiner, pyramid, poses), key=lambda find: -find.logit)
    # Restoring looks again at the likelier ones, which moves each to its most face-like pose.
    likely = [find.pose for find in finds if find.logit > LOOK_AGAIN]
    finds[: len(likely)] = look(detector.refiner, pyramid, likely)
    finds = [find for find in finds if is_free(find.pose)]
    labels.hard_negatives = []
    for logit, pose, *_ in sorted(finds, key=lambda find: -find.logit)[:KEPT]:
        x, y, size = (round(value, 1) for value in (pose.centre.real, pose.centre.imag, pose.size))
        if (
            logit > -0.5
            and file.parent.name == "wider"
            and yunet_score(pyramid, pose, yunet) > 0.85
        ):
            labels.faces.append(
                FaceLabel(box=(x - size / 2, y - size / 2, size, size), ignore=True)
            )
        else:
            angle, score = np.round([np.angle(pose.axis), 1 / (1 + np.exp(-logit))], 2).tolist()
            labels.hard_negatives.append((x, y, size, angle, score))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+", help="from detector_data.py")
    parser.add_argument("--detector", required=True, help="a model file or a checkpoint")
    parser.add_argument("--yunet", type=Path, required=True, help="spots faces that WIDER missed")
    options = parser.parse_args()
    tune_allocator()
    detector = FaceFinder(load_model_of(Detector, options.detector)).detector
    yunet = YuNet(options.yunet)
    for folder in options.folders:
        for file in pictures_in(folder):
            labels = read_labels(path := file.with_suffix(".json"))
            pyramid = Pyramid(read_picture(file).rgb())
            grade(pyramid, labels, detector, yunet)
            mine(file, pyramid, labels, detector, yunet)
            with atomic(path) as partial:
                partial.write_text(labels.model_dump_json(exclude_defaults=True))


if __name__ == "__main__":
    main()
