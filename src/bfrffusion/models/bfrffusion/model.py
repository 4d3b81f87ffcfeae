"""BFRffusion: SDRM, MFEM and TTPM steering Stable Diffusion."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple, Self

import torch
from diffusers.models.autoencoders.autoencoder_kl import AutoencoderKL
from diffusers.models.unets.unet_2d_condition import UNet2DConditionModel
from torch import Tensor

from bfrffusion.models.base import FaceModel, starting_noise
from bfrffusion.models.bfrffusion.autoencoder import Autoencoder, vae_config
from bfrffusion.models.bfrffusion.cuda_graphs import CudaGraphs
from bfrffusion.models.bfrffusion.fast_layers import replacements
from bfrffusion.models.bfrffusion.mfem import MFEM
from bfrffusion.models.bfrffusion.pdum import PDUM, KeysAndValues, unet_config
from bfrffusion.models.bfrffusion.sampling import denoise, time_steps
from bfrffusion.models.bfrffusion.sdrm import SDRM
from bfrffusion.models.bfrffusion.settings import LATENT_CHANNELS, LATENT_STRIDE, PaperSettings
from bfrffusion.models.bfrffusion.ttpm import TTPM, FixedPrompt
from bfrffusion.models.outside.fast_layers import use_fast_layers
from bfrffusion.options import Sampling
from bfrffusion.progress import Progress

_REMEMBERED_STEPS = 64  # each takes 8 MB at full size


class TimeTerms(NamedTuple):
    """Everything that depends on the time step alone."""

    sdrm: Tensor
    mfem: list[Tensor]
    unet: Tensor
    prompt: KeysAndValues


class BFRffusion(FaceModel):
    """The paper's model. `unet` and `vae` are built with random weights unless they are given."""

    kind = "bfrffusion"
    sampling_options = "seed", "steps", "sampler", "fast"
    settings: PaperSettings

    def __init__(
        self,
        settings: PaperSettings,
        unet: UNet2DConditionModel | None = None,
        vae: AutoencoderKL | None = None,
    ) -> None:
        super().__init__()
        self.settings = settings
        self.sdrm = SDRM(settings)
        self.mfem = MFEM(settings)
        self.ttpm = FixedPrompt(settings) if settings.prompt == "clip" else TTPM(settings)
        self.pdum = PDUM(unet or UNet2DConditionModel(**unet_config(settings)))
        self.autoencoder = Autoencoder(vae or AutoencoderKL(**vae_config(settings.vae_width)))
        self._remembered: dict[int, TimeTerms] | None = None
        self._graphs: CudaGraphs | None = None

    @property
    def dtype(self) -> torch.dtype:
        """Of everything but the VAE."""
        return self.sdrm.block.conv1.weight.dtype

    def place(self, device: torch.device, dtype: torch.dtype) -> Self:
        """Also fixes the weights, since time terms are remembered from face to face from now on."""
        self.requires_grad_(False)
        for module in (self.sdrm, self.mfem, self.ttpm, self.pdum):
            module.to(device, dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
            use_fast_layers(module, replacements(device, dtype))
        self.autoencoder.place(device, dtype)
        vae = self.autoencoder.vae
        use_fast_layers(vae.decoder, replacements(device, vae.dtype))
        self._remembered = {}
        self._graphs = CudaGraphs(self.device) if device.type == "cuda" else None
        return self

    def compile_pass(self) -> None:
        self._graphs = None  # the compiler records its own
        super().compile_pass()

    def sinusoids(self, steps: Tensor) -> Tensor:
        """The embedding, `(batch, width)`, from which every module derives its own."""
        embedding = self.pdum.unet.time_proj(steps)
        return embedding.to(self.dtype)

    def time_terms(self, steps: Tensor) -> TimeTerms:
        """For `(batch,)` time steps, or for one that a whole batch shares."""
        sinusoids = self.sinusoids(steps)
        emb = self.sdrm.time(sinusoids)
        return TimeTerms(
            sdrm=self.sdrm.block.modulate(emb),
            mfem=self.mfem.modulate(emb),
            unet=self.pdum.unet.time_embedding(sinusoids),
            prompt=self.pdum.project(self.ttpm(sinusoids)),
        )

    def image_terms(self, faces: Tensor) -> Tensor:
        """Everything that depends on the damaged faces alone, which are RGB in [0, 1]."""
        return self.sdrm.image(faces.to(self.dtype))

    def features(self, latent: Tensor, image: Tensor, time: TimeTerms) -> list[Tensor]:
        """MFEM's nine outputs."""
        shallow = self.sdrm(latent.to(self.dtype), image, time.sdrm)
        return self.mfem(shallow, time.mfem)

    def forward(self, latent: Tensor, image: Tensor, time: TimeTerms) -> Tensor:
        """The noise in `latent`, `(batch, 4, height / 8, width / 8)`, as float32."""
        features = self.features(latent, image, time)
        noise = self.pdum(latent.to(self.dtype), time.unet, time.prompt, features)
        return noise.float()

    def noise(self, count: int, seed: int) -> Tensor:
        """The starting latent for `count` faces."""
        side = self.side // LATENT_STRIDE
        noise = starting_noise((LATENT_CHANNELS, side, side), seed)
        return noise.to(self.device).expand(count, -1, -1, -1)

    def latents(self, image: Tensor, noise: Tensor, sampling: Sampling) -> Iterator[Tensor]:
        """The latent after each sampling step."""
        predict = partial(self._graphs.run, self) if self._graphs else self
        return denoise(
            lambda latent, step: predict(latent, image, self.terms_at(step)), noise, sampling
        )

    def terms_at(self, step: int) -> TimeTerms:
        remembered = {} if self._remembered is None else self._remembered
        terms = remembered.get(step) or self.time_terms(torch.tensor([step], device=self.device))
        if len(remembered) < _REMEMBERED_STEPS:
            remembered[step] = terms
        return terms

    def _restore(self, faces: Tensor, sampling: Sampling, progress: Progress) -> Tensor:
        latent = self.noise(len(faces), sampling.seed)
        for done, denoised in enumerate(self.latents(self.image_terms(faces), latent, sampling), 1):
            latent = denoised
            progress(done / (len(time_steps(sampling)) + 2))  # decoding costs about two steps
        restored = self.autoencoder.decode(latent)
        progress(1)
        return restored
