"""Turns a model of `+experiment=general` into the file that the package holds.

python scripts/general_ship.py RUN/model.safetensors [OUT]
"""

import argparse
from pathlib import Path

from plankexp.models.store import load_model, save_model
from plankexp.ready import GENERAL_FILE

THRESHOLD = 0.5  # checked on real validation photos; the run's own comes from PCIs


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("out", type=Path, nargs="?", default=GENERAL_FILE)
    arguments = parser.parse_args()
    network, card = load_model(arguments.model)
    # It has no magnification and no usual look of its own.
    changes = {"any_scale": True, "threshold": THRESHOLD, "familiar": None, "um_per_px": None, "camera": None}
    save_model(arguments.out, network.half(), card.model_copy(update=changes))


if __name__ == "__main__":
    main()
