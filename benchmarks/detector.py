"""The bundled detector beside release 0.1.0's YuNet search, on photographs that neither saw.

    python benchmarks/detector.py DATA/test face_detection_yunet_2023mar.onnx [MODEL]

DATA comes from scripts/detector_data.py. The release's code is taken from git's history.
"""

import io
import pickle
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image
from timing import seconds_of

RELEASE = "4efb005"
SMALLEST = 20  # pixels of a face's height
FOUND, NO_FACE = 0.5, 0.3  # intersection over union


def rgb_of(path):
    return np.asarray(Image.open(path).convert("RGB"))


def large_photos(folder):
    """12 MP each: an enlarged photograph, and a collage of sixteen at their own sharpness."""
    files = sorted((folder / "wider").glob("*.jpg"))
    cells = [np.asarray(Image.open(f).convert("RGB").resize((1000, 750))) for f in files[5::40]]
    family = next(file for file in files if "Family" in file.name)
    enlarged = np.asarray(Image.open(family).resize((4000, 3000), Image.Resampling.BICUBIC))
    grain = np.random.default_rng(0).normal(0, 3, enlarged.shape)
    collage = np.vstack([np.hstack((2 * cells)[row : row + 4]) for row in range(0, 16, 4)])
    return {"photo": (enlarged + grain).clip(0, 255).astype(np.uint8), "collage": collage}


def run(find, folder):
    """Each picture's boxes and landmarks, and the time and the faces of each large one."""
    found = {
        file: [(face.box, face.landmarks) for face in find(rgb_of(file))]
        for file in sorted(folder.glob("*/*.jpg"))
    }
    times = {
        name: (seconds_of(lambda rgb=rgb: find(rgb), 5), len(find(rgb)))
        for name, rgb in large_photos(folder).items()
    }
    return found, times


def run_release(folder, yunet):
    """In a process of its own, since its package has the same name."""
    script = (
        "import pickle, sys; sys.path[:0] = sys.argv[3:]; import detector;"
        "from bfrffusion.faces.detection import find_faces;"
        "from bfrffusion.pretrained.yunet import load_yunet; yunet = load_yunet(sys.argv[2]);"
        "made = detector.run(lambda rgb: find_faces(rgb, yunet), detector.Path(sys.argv[1]));"
        "pickle.dump(made, sys.stdout.buffer)"
    )
    here = Path(__file__).parent
    archive = subprocess.check_output(["git", "archive", RELEASE, "src"], cwd=here.parent)
    with tempfile.TemporaryDirectory() as scratch, tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        tar.extractall(scratch)
        command = [sys.executable, "-c", script, folder, yunet, f"{scratch}/src", here]
        return pickle.loads(subprocess.check_output(command))


def overlaps(first, second):
    """Intersection over union of each box with each."""
    a, b = np.reshape(first, (-1, 1, 4)), np.reshape(second, (1, -1, 4))
    ends = np.minimum(a[..., :2] + a[..., 2:], b[..., :2] + b[..., 2:])
    shared = (ends - np.maximum(a[..., :2], b[..., :2])).clip(0).prod(2)
    return shared / (a[..., 2:].prod(2) + b[..., 2:].prod(2) - shared)


def figures(found):
    from bfrffusion.data.face_labels import read_labels

    hits, false, errors = [], {"wider": 0, "others": 0, "ibug": 0}, []
    for file, finds in found.items():
        faces, kind = read_labels(file.with_suffix(".json")).faces, file.parent.name
        overlap = overlaps([face.box for face in faces], [box for box, _ in finds])
        false[kind] += (overlap.max(0, initial=0) < NO_FACE).sum()
        for face, row in zip(faces, overlap, strict=True):
            is_found = row.max(initial=0) >= FOUND
            if kind == "wider" and not face.ignore and face.box[3] >= SMALLEST:
                hits.append((face.box[3], is_found))
            if kind == "ibug" and not face.ignore and is_found:
                truth = face.points
                gaps = abs(finds[row.argmax()][1] @ [1, 1j] - truth)
                errors.append(gaps.mean() / abs(truth[1] - truth[0]))
    heights, hits = np.array(hits).T
    lines = {
        f"WIDER, recall of {(heights >= least).sum()} faces from {least} px": (
            f"{hits[heights >= least].mean():.1%}"
        )
        for least in (SMALLEST, 40, 80)
    }
    return lines | {
        "WIDER, false finds": false["wider"],
        "Animals and things, false finds": false["others"],
        "iBUG, faces found": len(errors),
        "iBUG, mean landmark error": f"{np.mean(errors or [np.nan]):.1%}",
    }


def main(folder, yunet, model=None):
    from bfrffusion.models.detector.loading import load_detector

    columns = []
    for found, times in run_release(folder, yunet), run(load_detector(model), Path(folder)):
        timings = {f"12 MP {k}": f"{s:.2f} s, {n} faces" for k, (s, n) in times.items()}
        columns.append(figures(found) | timings)
    print("| | YuNet in 0.1.0 | Bundled |\n|---|---|---|")
    for name in columns[0]:
        print(f"| {name} | {columns[0][name]} | {columns[1][name]} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
