import os
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from child import fork_ranks
from torch.nn import functional as F

from plankexp.data.demo import write_demo
from plankexp.instances import Instance, Instances
from plankexp.models.segmenter import Detections


@pytest.fixture(scope="session", autouse=True)
def logged_out(tmp_path_factory):
    """Whoever runs the tests, nothing is sent to W&B."""
    home = tmp_path_factory.mktemp("wandb-home")
    for name in [name for name in os.environ if name.startswith("WANDB_")]:
        del os.environ[name]
    os.environ.update(NETRC=str(home / "netrc"), WANDB_CONFIG_DIR=str(home), WANDB_CACHE_DIR=str(home))
    os.environ["WANDB_ERROR_REPORTING"] = "false"


@pytest.fixture(scope="session", autouse=True)
def forked_ranks():
    """Only a job that is run through `command` starts its ranks as it does for users."""
    fork_ranks()


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    root = tmp_path_factory.mktemp("data") / "demo"
    write_demo(root, per_family=3, scan_size=(320, 400))
    return root


@pytest.fixture(scope="session")
def stored(tmp_path_factory):
    """A folder for each format version, with what that release wrote."""
    root = tmp_path_factory.mktemp("stored")
    for archive in Path(__file__).parent.glob("stored/*.zip"):
        shutil.unpack_archive(archive, root / archive.stem)
    return root


@pytest.fixture
def lake(demo, tmp_path):
    """A copy of the demo to spoil."""
    return shutil.copytree(demo, tmp_path / "lake")


@pytest.fixture
def smoke(demo, tmp_path):
    """Overrides for a tiny job that writes under `tmp_path`."""
    paths = [f"data.root={demo}", f"out={tmp_path / 'run'}", f"cache={tmp_path / 'cache'}"]
    return ["preset=smoke", "wandb.mode=disabled", *paths]


class DarkBlobs(torch.nn.Linear):
    """A stand-in for a network: each dark patch is an animal, up to `limit` in a tile."""

    def __init__(self, limit=10_000):
        super().__init__(1, 1)
        self.limit, self.tiles, self.stop_at = limit, 0, None

    def __deepcopy__(self, _):
        """The predictor's copy counts on the original."""
        return self

    def detect(self, images):
        found = []
        for darkness in F.avg_pool2d(0.5 - images[:, 0].float(), 2):
            self.tiles += 1
            if self.tiles == self.stop_at:
                raise KeyboardInterrupt
            count, parts = cv2.connectedComponents((darkness > 0).byte().numpy())
            numbers = torch.arange(1, count)[: self.limit]
            others = (torch.from_numpy(parts) != numbers[:, None, None]) & (darkness > 0)
            logits, scores = darkness.masked_fill(others, -1).float(), torch.full((len(numbers),), 0.7)
            found.append(Detections(logits, scores, scores.long(), scores, len(numbers) == self.limit))
        return found


def command(*arguments, cwd, module="plankexp"):
    return subprocess.run(
        [sys.executable, "-m", module, *map(str, arguments)],
        cwd=cwd,
        capture_output=True,
        text=True,
        stdin=subprocess.DEVNULL,
        timeout=300,
    )


def dense(item, size):
    return item.within((0, 0, size[1], size[0]))


def stroke(size, points, width):
    canvas = np.zeros(size, np.uint8)
    cv2.polylines(canvas, [np.array(points, np.int32)], False, 1, width)
    return canvas > 0


def random_animals(rng, size, count, longest=60):
    """Ellipses with random scores. They may overlap, and be cut by the border."""
    animals = []
    for _ in range(count):
        canvas = np.zeros(size, np.uint8)
        centre = (int(rng.integers(size[1])), int(rng.integers(size[0])))
        cv2.ellipse(canvas, centre, rng.integers(3, longest, 2).tolist(), rng.uniform(0, 180), 0, 360, 1, -1)
        animals.append(Instance.trimmed(canvas > 0, score=float(rng.uniform(0.05, 1))))
    return Instances.of(size, animals)
