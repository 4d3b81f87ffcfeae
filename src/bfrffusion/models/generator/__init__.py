"""The diffusion models that make a synthetic data set: of maps, and of faces from maps."""
