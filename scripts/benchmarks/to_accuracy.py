"""Wall time to the best validation mAP that any baseline reaches on the worms within a budget.

All start from ImageNet weights. The test mAP is reported beside it, and decides nothing.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.inputs import overrides_for_device
from benchmarks.timing import Case, Setup, compared
from plankexp.download.datasets import download
from plankexp.runs.job import run_job
from plankexp.train import compose

BUDGET = 120  # seconds of training
BASELINES = ("unet", "maskrcnn", "mask2former_r50")
STEPS = [round(40 * 1.2**n) for n in range(18)]  # each is a run of its own, with a whole schedule


def trained(setup: Setup, worms: Path, *given: str) -> Case:
    """The seconds are those of the training loop. Reading the data and scoring are left out."""
    with TemporaryDirectory(dir=setup.scratch) as out:
        alone = ["trainer.limit_val_batches=0", "naming=false", "init=none"]
        run_job(compose([*overrides_for_device(setup), f"data.root={worms}", f"out={out}", *alone, *given]))
        effort, test, validation = (
            json.loads(Path(out, f"{name}.json").read_bytes()) for name in ("effort", "metrics", "validation")
        )
    return {**effort, "mAP": validation["mAP"], "test_mAP": test["test"]["mAP"]}


def run(setup: Setup) -> Iterator[Case]:
    worms = setup.worms or setup.scratch / "worms"
    if not setup.worms:
        download("worms", worms)
    limit = [
        f"trainer.max_time='00:00:{BUDGET // 60:02}:{BUDGET % 60:02}'",
        "resnet.init=imagenet",
        "pci.batch_size=2",
    ]
    if setup.quick:
        peers = {BASELINES[0]: trained(setup, worms, f"model={BASELINES[0]}")}
        lengths = [2]
    else:
        peers = {name: trained(setup, worms, f"model={name}", *limit) for name in BASELINES}
        lengths = STEPS
    best = max(peers, key=lambda name: peers[name]["mAP"])
    tries = []
    for steps in lengths:
        ours = trained(
            setup, worms, f"trainer.max_steps={steps}", "trainer.max_time=null", "pci.batch_size=2"
        )
        tries.append(ours)
        reached = ours["mAP"] >= peers[best]["mAP"]
        if reached:
            break
    times = {"ours": max(tries[-1]["seconds"], 0.1), best: peers[best]["seconds"]}
    result = compared(f"a budget of {BUDGET} s", times, reached=reached, baselines=peers, tries=tries)
    yield result if reached else result | {"ratio": None}
