"""Jobs to review, made without a model."""

import numpy as np

from plankexp.data.images import write_image
from plankexp.data.images.bit_depth import EIGHT_BITS
from plankexp.data.taxonomy import Taxon
from plankexp.ecology.conditions import ImageConditions
from plankexp.geometry import slices
from plankexp.instances import Instance, Instances
from plankexp.review.job import Job, Location, Photo

SIZE = (200, 300)


def block(x, y, width=20, height=10, score=0.9, label=0, debris=0.0):
    return Instance(x, y, np.ones((height, width), bool), score, label, debris=debris)


def job_of(folder, photos, taxa=("Daphnia", "Cyclops"), um_per_px=None, size=SIZE):
    """Write a job to `folder/found`. `photos` has each one's objects. A photo is painted only once."""
    out = folder / "found"
    out.mkdir(exist_ok=True)
    made = []
    for number, (name, objects) in enumerate(photos.items()):
        path = folder / name
        if not path.exists():
            pixels = np.full((*size, 3), 230 - number, np.uint8)
            for item in objects:
                pixels[slices(item.box)][item.mask] = 40
            write_image(path, pixels)
        conditions = ImageConditions(um_per_px, "the option --um-per-px" if um_per_px else "", EIGHT_BITS)
        made.append(Photo.of(name, path, out, Instances.of(size, objects), conditions))
    model = Location.of(folder / "model.safetensors", out)
    job = Job(out, model, tuple(map(Taxon, taxa)), 0.5, None, tuple(made))
    job.write()
    return Job.load(out)
