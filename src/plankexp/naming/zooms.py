"""The magnification at which an object is most like the namer's examples."""

import numpy as np

from plankexp._utils.typing import Array
from plankexp.naming.namer import Namer, gaussian_kernel
from plankexp.naming.views import AXES, MEASURES, SIZES

ZOOMS = np.geomspace(1 / 4, 4, 33)  # that are tried
LENGTHS = [MEASURES.index(name) - len(MEASURES) for name in (*SIZES, *AXES)]  # from the end of a row
NEIGHBOURS = 10  # examples; the nearest one alone is too much a matter of chance


def likeliest_zooms(namer: Namer, features: Array) -> Array:
    """How many times larger each object is than the examples that look like it.

    Objects that look like no example at any zoom are left out. A view always has the same size, so a zoom
    only shifts the logarithms of the lengths, and the backbone need not run again.
    """
    points = namer.project(features)
    shift = namer.projection[LENGTHS].sum(0)
    likeness = []
    nearest = []
    for zoom in ZOOMS:
        similarities = gaussian_kernel(points - np.log(zoom) * shift, namer.landmarks)
        ordered = np.sort(similarities, axis=1)
        likeness.append(ordered[:, -NEIGHBOURS:].mean(1))
        nearest.append(ordered[:, -1])
    is_familiar = np.max(nearest, axis=0) > np.exp(-namer.reach)
    return ZOOMS[np.argmax(likeness, axis=0)][is_familiar]
