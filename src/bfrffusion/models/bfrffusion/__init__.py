"""BFRffusion, the paper's latent diffusion model. Needs the `paper` extra."""
