"""What `--fast` costs in quality, beside 50 steps of DDIM from the same noise.

    python benchmarks/paper_fast.py MODEL FACES    (FACES are clean and aligned, and held out)

Each face is damaged as in the paper. MODEL is the authors' checkpoint, or from `paper_small.py`.
"""

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch

from bfrffusion.data.pairs import FacePairs
from bfrffusion.data.split import split_folder
from bfrffusion.devices import choose_device, tune_allocator
from bfrffusion.faces.colour import anchor_colours
from bfrffusion.media.tensors import to_arrays
from bfrffusion.models.loading import load_model
from bfrffusion.models.outside.perceptual import Perceptual
from bfrffusion.options import Sampling
from bfrffusion.training.objective import psnr


def anchored(restored, damaged):
    """As `restore` gives them without `--exact`."""
    faces = np.stack([*map(anchor_colours, to_arrays(restored), to_arrays(damaged), strict=True)])
    return torch.from_numpy(faces).movedim(-1, 1).to(restored)


def with_error(values):
    return f"{values.mean():+.2f} ± {values.std() / len(values) ** 0.5:.2f}"


@torch.inference_mode()
def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("faces", type=Path)
    options = parser.parse_args()

    tune_allocator()
    device, model = choose_device(), load_model(options.model)
    model, lpips = model.place(device, torch.float32), Perceptual().to(device)
    examples = split_folder(options.faces, 0).training
    pairs, scores = FacePairs(examples, model.side, {"paper": 1}), defaultdict(list)
    batch, agreement = max(1, (256 // model.side) ** 2), []
    for numbers in np.array_split(range(len(examples)), -(-len(examples) // batch)):
        damaged, clean, _ = pairs[numbers.tolist()].on(device)
        results, truth = {"input": damaged}, lpips.features(clean)
        for name, sampling in {"50 steps": Sampling(), "fast": Sampling(fast=True)}.items():
            results[f"{name}, exact"] = model.restore(damaged, sampling)
            results[name] = anchored(results[f"{name}, exact"], damaged)
        agreement += psnr(results["fast, exact"], results["50 steps, exact"]).tolist()
        for name, faces in results.items():
            distances = lpips.distance(lpips.features(faces), truth)
            scores[name].append(torch.stack([psnr(faces, clean), distances]))

    scores = {name: torch.cat(parts, 1) for name, parts in scores.items()}
    for name, (decibels, distances) in scores.items():
        row = f"{name}: {decibels.mean():.2f} dB, LPIPS {distances.mean():.4f}"
        if name.startswith("fast"):
            before, farther = scores[name.replace("fast", "50 steps")]
            row += f"; a change of {with_error(decibels - before)} dB"
            row += f" and {with_error(100 * (distances - farther) / farther.mean())}%"
        print(row)
    print(f"fast lies {np.mean(agreement):.1f} dB from 50 steps, and {min(agreement):.1f} at worst")


if __name__ == "__main__":
    main()
