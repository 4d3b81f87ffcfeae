"""The paper's Table II: parameters and multiply-accumulates for one 512 px face.

python benchmarks/complexity.py
"""

import torch
from torch.utils.flop_counter import FlopCounterMode

from bfrffusion.models.bfrffusion.model import BFRffusion
from bfrffusion.models.bfrffusion.settings import PaperSettings
from bfrffusion.models.compact.network import BUNDLED, Compact


def show(name, modules, call):
    with FlopCounterMode(display=False) as counter:
        call()
    weights = sum(weight.numel() for module in modules for weight in module.parameters())
    print(
        f"{name}: {weights / 1e6:,.1f} M parameters, {counter.get_total_flops() / 2e9:,.1f} G MACs"
    )


with torch.device("meta"):
    paper = BFRffusion(PaperSettings())
    face, latent = torch.empty(1, 3, 512, 512), torch.empty(1, 4, 64, 64)
    image, time = paper.image_terms(face), paper.time_terms(torch.tensor([1]))
    parts = [paper.sdrm, paper.mfem, paper.ttpm, paper.pdum]
    show("BFRffusion, a step", parts, lambda: paper(latent, image, time))
    show("BFRffusion, decoding", [paper.autoencoder], lambda: paper.autoencoder.decode(latent))

# On the CPU, since it switches autocast off, which the meta device does not know.
compact, face = Compact(BUNDLED), torch.zeros(1, 3, 512, 512)
show("compact", [compact], lambda: compact(face, torch.zeros(1, *compact.noise_shape)))
