"""plankexp beside a peer, in one run, on the same inputs and precision.

    python scripts/benchmark.py NAME --json FILE [--scratch DIR] [--worms DIR] [--quick]
    python scripts/benchmark.py field --json FILE --data DIR [--set trainer.max_steps=500]
    python scripts/benchmark.py error-bars --json FILE --data DIR    (after field, with the same --scratch)

`ratio` is the peer's time over ours. The top level of the JSON is the first of its `cases`. Inputs are
synthetic, except for `to-accuracy`, and for those that take `--data`.
`--quick` only checks the script: its figures mean nothing.
"""

import argparse
import json
from importlib import import_module
from pathlib import Path

from benchmarks.timing import Setup, hardware

from plankexp._utils.allocator import keep_freed_memory
from plankexp._utils.files import write_json
from plankexp.errors import one_line_errors

NAMES = (
    "train-step",
    "pretrain",
    "pci",
    "scan",
    "evaluate",
    "to-accuracy",
    "features",
    "field",
    "ready",
    "learning",
    "review-page",
    "error-bars",
)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("name", choices=NAMES)
    parser.add_argument("--json", type=Path, required=True)
    parser.add_argument("--scratch", type=Path, default=Path("runs/bench"), help="keeps inputs and models")
    parser.add_argument("--worms", type=Path, help="for to-accuracy; by default they are downloaded")
    parser.add_argument("--data", type=Path, help="the folder of the real, labelled sets")
    parser.add_argument("--set", action="append", default=[], help="for field: a setting of train")
    parser.add_argument("--only", default="", help="the cases whose name holds this")
    parser.add_argument("--quick", action="store_true")
    given = parser.parse_args(arguments)
    scratch = given.scratch.resolve() / ("quick" if given.quick else "")
    setup = Setup(scratch, given.quick, given.worms, given.only, given.data, given.set)
    setup.scratch.mkdir(parents=True, exist_ok=True)
    keep_freed_memory()  # the peers get it too
    cases = []
    for case in import_module(f"benchmarks.{given.name.replace('-', '_')}").run(setup):
        cases.append(case)
        print(json.dumps(case), flush=True)
        described = {"name": given.name, "quick": given.quick, "hardware": hardware()}
        write_json(given.json, {**described, **cases[0], "cases": cases}, indent=2)


if __name__ == "__main__":
    with one_line_errors():
        main()
