"""TTPM, the trainable time-aware prompt module."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bfrffusion.models.bfrffusion.layers import mlp
from bfrffusion.models.bfrffusion.settings import PaperSettings


class TTPM(nn.Module):
    """Stands in for Stable Diffusion's text encoder (Eq. 11)."""

    def __init__(self, settings: PaperSettings) -> None:
        super().__init__()
        hidden = settings.ttpm_width
        self.prompt = nn.Parameter(torch.rand(settings.prompt_tokens, settings.prompt_width))
        self.mlp_in = mlp(settings.prompt_width, hidden, hidden, nn.Tanh())
        self.mlp_out = mlp(hidden, hidden, settings.prompt_width, nn.Tanh())
        self.time_aware = settings.prompt == "time-aware"
        if self.time_aware:
            self.time = mlp(settings.width, hidden, hidden, nn.SiLU())
            # Cross-attention to one repeated vector weighs every key alike, so only its value and
            # output projections have any effect.
            self.value = nn.Linear(hidden, hidden, bias=False)
            self.out = nn.Linear(hidden, hidden)

    def forward(self, sinusoids: Tensor) -> Tensor:
        """The prompt, `(batch or 1, tokens, prompt_width)`, for `(batch, width)` sinusoids."""
        tokens = F.normalize(self.mlp_in(self.prompt), dim=-1)[None]
        if self.time_aware:
            time = F.normalize(self.time(sinusoids), dim=-1)
            tokens = tokens + self.out(self.value(time))[:, None]
        return F.normalize(self.mlp_out(tokens), dim=1)  # over the tokens, as released


class FixedPrompt(nn.Module):
    """Ablation (f): CLIP's embedding of the empty prompt, stored so that CLIP runs only once."""

    embedding: Tensor

    def __init__(self, settings: PaperSettings) -> None:
        super().__init__()
        self.register_buffer(
            "embedding", torch.zeros(settings.prompt_tokens, settings.prompt_width)
        )

    def forward(self, sinusoids: Tensor) -> Tensor:
        return self.embedding[None]
