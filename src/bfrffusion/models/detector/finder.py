"""Finding faces of every size, at any angle."""

import math
from collections.abc import Sequence

import numpy as np
import torch

from bfrffusion.faces.face import Face, without_duplicates
from bfrffusion.models.detector.network import Detector
from bfrffusion.models.detector.proposals import Proposal, Propose, proposed_by, search, turned
from bfrffusion.models.detector.pyramid import Pose, Pyramid, distinct
from bfrffusion.models.detector.refining import Find, averaged, look

_PRIOR = 0.25  # how much a proposal's own logit counts beside the refiner's
_HOPELESS = -3.0, -0.5  # logits below which a find is dropped, after the first look and later ones
_SURE = 1.6
_SAME_POSE = 0.15  # in sizes of a face
_ALIGNED = Pose(0.5 + 0.55j, 0.64)  # a face on the FFHQ template, in sides of its picture
_SETTLED, _MOST_LOOKS = 0.15, 5  # a correction that is small enough; it grows with each look
_OTHER_WAY = 0.4  # radians


class FaceFinder:
    """Runs a detector on the CPU, so that every machine finds the same faces."""

    def __init__(self, detector: Detector, propose: Propose | None = None) -> None:
        self.detector = detector.float().to(memory_format=torch.channels_last)
        self.propose = propose or proposed_by(detector.proposer)

    @torch.inference_mode()
    def __call__(self, rgb: np.ndarray) -> list[Face]:
        """Every face in an 8-bit RGB picture, from left to right."""
        pyramid = Pyramid(rgb)
        sure = {_face(find): find for find in self.finds(pyramid) if find.logit >= _SURE}
        finds = [sure[face] for face in without_duplicates(sure)]
        faces = map(_face, averaged(self.detector.refiner, pyramid, finds))
        return sorted(faces, key=lambda face: face.centre)

    @torch.inference_mode()
    def measure(self, rgb: np.ndarray, box: Sequence[float]) -> Face:
        """The face that someone says is in this box, however doubtful it looks."""
        x, y, width, height = box
        marked = Pose(complex(x + width / 2, y + height / 2), (width * height) ** 0.5)
        # A box that is drawn by hand is often loose, and says nothing of which way is up.
        poses = [Pose(marked.centre, marked.axis * z * 1j**n) for z in (1, 0.6) for n in range(4)]
        refiner, pyramid = self.detector.refiner, Pyramid(rgb)
        first = finds = look(refiner, pyramid, poses)
        for _ in range(_MOST_LOOKS - 2):
            finds = look(refiner, pyramid, [find.pose for find in finds], mirrored=True)
        inside = [f for f in finds if abs(marked.from_picture(f.pose.centre)) < 0.4]
        # Most pictures are upright, which settles a doubt.
        best = max(inside, key=lambda f: f.logit + f.pose.axis.real / f.pose.size, default=first[0])
        return _face(*averaged(refiner, pyramid, [best]))

    @torch.inference_mode()
    def is_aligned(self, rgb: np.ndarray) -> bool:
        """Whether a square picture shows a face about where the FFHQ template has it."""
        view = Pose(_ALIGNED.centre * len(rgb), _ALIGNED.axis * len(rgb))
        (find,) = look(self.detector.refiner, Pyramid(rgb), [view], mirrored=True)
        offset = abs(view.from_picture(find.pose.centre)) + abs(np.log(find.pose.axis / view.axis))
        return bool(find.logit > 0 and offset < 0.5)

    @torch.inference_mode()
    def finds(self, pyramid: Pyramid) -> list[Find]:
        """Doubtful ones too."""
        proposals = search(pyramid, self.propose)
        # A face that overflows the picture shows the proposer no outline.
        middle, side = (
            complex(pyramid.width, pyramid.height) / 2,
            min(pyramid.width, pyramid.height),
        )
        proposals += [(-1.0, Pose(middle, 1.2 * side * 1j**n)) for n in range(4)]
        finds = self._refined(pyramid, proposals)
        sure = np.array([find.pose for find in finds if find.logit >= _SURE], complex)
        centres, axes = sure.reshape(-1, 2).T
        # A faint face's direction is easily mistaken, so try it again the way the others lie.
        usual = complex(np.sign(np.sign(axes).sum() + 0.5)) or 1
        if turns := round(np.angle(usual) / (np.pi / 2)) % 4:  # the proposer knows upright best
            proposals = search(pyramid, turned(self.propose, turns))
        again = [
            (logit, Pose(pose.centre, pose.size * usual))
            for logit, pose in proposals
            if (turns or abs(np.angle(pose.axis / usual)) > _OTHER_WAY)
            and not pose.matches(centres, abs(axes), 0.3).any()
        ]
        return finds + self._refined(pyramid, again)

    def _refined(self, pyramid: Pyramid, proposals: Sequence[Proposal]) -> list[Find]:
        """Each is looked at again until it has settled, or hopeless."""
        refiner = self.detector.refiner
        poses, priors = [pose for _, pose in proposals], [_PRIOR * logit for logit, _ in proposals]
        done = []
        for number in range(_MOST_LOOKS):
            is_final = number >= len(_HOPELESS)
            seen = look(refiner, pyramid, poses, mirrored=is_final)
            scored = [
                (find._replace(logit=find.logit + prior), prior)
                for find, prior in zip(seen, priors, strict=True)
            ]
            scored.sort(key=lambda pair: -pair[0].logit)
            lowest, poses, priors = _HOPELESS[min(number, 1)], [], []
            for index in distinct([find.pose for find, _ in scored], _SAME_POSE):
                find, prior = scored[index]
                if is_final and find.correction <= _SETTLED * (number - 1):
                    done.append(find)
                elif find.logit > lowest:
                    poses.append(find.pose)
                    priors.append(prior)
        return done


def _face(find: Find) -> Face:
    (centre, axis), stretch = find.pose, math.sqrt(find.aspect)
    width, height = abs(axis) / stretch, abs(axis) * stretch
    if abs(axis.imag) > abs(axis.real):
        width, height = height, width
    corner = centre + (1 + 1j - complex(width, height)) / 2
    # Rounded to what a report shows well, since a report that is given back must be exact.
    x, y, width, height = np.round([corner.real, corner.imag, width, height], 2).tolist()
    landmarks = np.column_stack([find.landmarks.real, find.landmarks.imag]).round(2)
    return Face((x, y, width, height), landmarks, round(1 / (1 + math.exp(-find.logit)), 3))
