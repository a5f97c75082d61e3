"""Makes the dataset that the ready model trains on. docs/general.md says where the crops come from.

python scripts/general_data.py OUT CROPS...    # each of CROPS has a folder for each taxon
"""

import argparse
from pathlib import Path

import numpy as np
from general import ribbons
from general.fields import draw_field
from general.limbs import random_limbs, with_limbs
from general.particles import PIGMENTS, Particle, log_uniform
from general.real import cut_taxa

from plankexp.data.demo.families import FAMILIES
from plankexp.data.demo.render import draw_animal
from plankexp.data.images import write_image
from plankexp.pci.bending import SLENDER_FROM, bent
from plankexp.pci.plan import ALIKE

CROPS_PER_TAXON = 40
LENGTHS = (14, 220)  # pixels, in tiles of 256
GIANT_LENGTHS = (200, 420)  # a tile must also show a part of something as one piece
GIANT_SHARE = 0.04
LIMBED_SHARE = 0.3  # of the shoals whose bodies have a length within LIMBED_LENGTHS
LIMBED_LENGTHS = (16, 110)
DEMO_SETS = 3  # times that each drawn family is taken
MAX_ENLARGEMENT = 3
THINNEST = 3.5  # pixels
MIN_AREA = 30  # pixels


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("crops", type=Path, nargs="+")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--drawn", type=int, default=380, help="kinds of drawn particles")
    parser.add_argument("--fields", type=int, default=320)
    arguments = parser.parse_args()
    rng = np.random.default_rng(arguments.seed)
    arguments.out.mkdir(parents=True)

    taxa = [taxon for folder in arguments.crops for taxon in cut_taxa(folder, CROPS_PER_TAXON, rng)]
    print(f"{sum(map(len, taxa))} real particles of {len(taxa)} taxa")
    taxa += [[_demo_animal(family, rng) for _ in range(ALIKE)] for family in FAMILIES * DEMO_SETS]
    shoals = [shoal for taxon in taxa for shoal in _shoals(taxon, rng)]
    for _ in range(arguments.drawn):
        species = ribbons.random_species(rng)
        shoals.append([ribbons.draw(species, rng) for _ in range(ALIKE)])
    _write_shoals(arguments.out / "individuals" / "object", shoals, rng)
    for number in range(arguments.fields):
        write_image(arguments.out / "backgrounds" / f"{number:04d}.png", draw_field(rng))


def _demo_animal(family, rng):
    animal = draw_animal(family, rng)
    return Particle(1 - np.exp(-animal.density), animal.mask)


def _shoals(taxon, rng):
    """Yields groups of look-alikes, each group at its own size. A rare taxon still gives two."""
    for _ in range(max(2, round(len(taxon) / ALIKE))):
        length = log_uniform(rng, *(GIANT_LENGTHS if rng.random() < GIANT_SHARE else LENGTHS))
        chosen = rng.permutation(len(taxon))[:ALIKE]
        shoal = [_varied(taxon[index], length * rng.uniform(0.8, 1.2), rng) for index in chosen]
        shoal = [particle for particle in shoal if particle.mask.sum() >= MIN_AREA]
        if LIMBED_LENGTHS[0] <= length <= LIMBED_LENGTHS[1] and rng.random() < LIMBED_SHARE:
            limbs = random_limbs(rng)
            shoal = [one if _is_slender(one) else with_limbs(one, limbs, rng) for one in shoal]
        yield shoal


def _is_slender(particle):
    individual = particle.individual()
    return individual.length >= SLENDER_FROM * individual.thickness


def _varied(particle, length, rng):
    individual = particle.individual()
    scale = min(max(length / individual.length, THINNEST / individual.thickness), MAX_ENLARGEMENT)
    particle = particle.resized(scale, scale)
    if particle.mask.any() and _is_slender(particle) and rng.random() < 0.3:
        return Particle.of(bent(particle.individual(), *rng.normal(0, 0.9, 2)))
    return particle


def _write_shoals(folder, shoals, rng):
    """The members of a shoal get names that follow each other, which `pci.alike` relies on."""
    for number, index in enumerate(rng.permutation(len(shoals))):
        pigment = np.power(PIGMENTS[rng.integers(len(PIGMENTS))], rng.uniform(0.3, 1.2))
        for member, particle in enumerate(shoals[index]):
            if particle.mask.sum() >= MIN_AREA:
                stained = particle.clearly_seen().stained(pigment).individual()
                pixels = np.dstack([stained.pixels, stained.mask * np.uint8(255)])
                write_image(folder / f"{number:05d}_{member}.png", pixels)


if __name__ == "__main__":
    main()
