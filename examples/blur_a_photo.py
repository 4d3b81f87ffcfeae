"""Make a sample to restore: NASA's public-domain portrait of Eileen Collins, blurred and noisy."""

import sys
from pathlib import Path

import numpy as np
import skimage.data
from PIL import Image

from bfrffusion.data.degradation import Damage

path = Path(sys.argv[1])
head_and_shoulders = skimage.data.astronaut()[:256, 96:352]
damage = Damage(sigma=1.6, scale=2, noise=3, quality=85)
path.parent.mkdir(parents=True, exist_ok=True)
Image.fromarray(damage.apply(head_and_shoulders, np.random.default_rng(0))).save(path)
