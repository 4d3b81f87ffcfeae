"""Whether a restorer's results are nearer to their own clean faces than to the others.

python benchmarks/follows_input.py MODEL PAIRS    (PAIRS has hq/ and lq/)
"""

import sys
from pathlib import Path

import torch

from bfrffusion.data.matching import match
from bfrffusion.media.reading import read_face
from bfrffusion.media.tensors import to_batch
from bfrffusion.models.loading import load_model
from bfrffusion.options import Sampling

model = load_model(sys.argv[1]).place(torch.device("cpu"), torch.float32)
pairs = match([Path(sys.argv[2], "hq"), Path(sys.argv[2], "lq")]).values()
clean, damaged = (
    to_batch([read_face(file, model.side) for file in files]) for files in zip(*pairs, strict=True)
)
results = {
    "input": damaged,
    "mean face": clean.mean(0).expand_as(clean),
    "restored": torch.cat([model.restore(part, Sampling()) for part in damaged.split(8)]),
}
if hasattr(model, "autoencoder"):
    coded = model.autoencoder.decode(model.autoencoder.encode(clean))
    results["clean face through the VAE"] = coded.clamp(0, 1)

own = torch.eye(len(clean), dtype=torch.bool)
for name, faces in results.items():
    errors = torch.stack([(face - clean).square().mean((1, 2, 3)) for face in faces])
    psnr = -10 * errors.log10()
    nearest = int((psnr.argmax(1) == torch.arange(len(clean))).sum())
    print(
        f"{name}: {psnr[own].mean():.2f} dB to its own face, {psnr[~own].mean():.2f} dB to the"
        f" others; nearest to its own for {nearest} of {len(clean)}"
    )
