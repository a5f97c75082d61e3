"""The other features, without peers: at their usual size and ten times that, each in a new process."""

import shutil
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

from benchmarks.inputs import CLASSES, made_crops, made_scan, overrides
from benchmarks.timing import Case, Setup, Work, peak_megabytes, seconds


def command(*arguments: object) -> Work:
    line = [sys.executable, "-m", "plankexp", *map(str, arguments)]
    return partial(subprocess.run, line, check=True, capture_output=True)


def help_text(setup: Setup, out: Path, size: int) -> Work:
    return command("--help")


def prepare(setup: Setup, out: Path, crops: int) -> Work:
    from plankexp.prepare import STEPS, prepare

    return partial(prepare, made_crops(setup, crops), out, steps=2 if setup.quick else STEPS)


def start_up(setup: Setup, out: Path, crops: int) -> Work:
    """All that a job does before its first step, with the demo's individuals among that many more crops."""
    from plankexp.data.demo import write_demo
    from plankexp.runs.training_data import TrainingData
    from plankexp.train import compose

    write_demo(out, per_family=2, scan_size=(320, 400))
    shutil.copytree(made_crops(setup, crops), out / "individuals", dirs_exist_ok=True)
    return lambda: TrainingData.gather(compose([*overrides(setup, "laptop"), f"data.root={out}"])).painter()


def generator(name: str, setup: Setup, out: Path, samples: int) -> Work:
    """Training for that many steps, and drawing that many samples."""
    from plankexp.runs.cache import Cache
    from plankexp.runs.engine.trainer import checked_arguments
    from plankexp.runs.generating import Generating
    from plankexp.runs.training_data import TrainingData
    from plankexp.train import compose

    settings = compose([*overrides(setup, "laptop"), f"{name}.samples={samples}", f"{name}.steps={samples}"])
    generating = Generating(name, TrainingData.gather(settings))
    cache = Cache(out, checked_arguments(settings.trainer), 0)
    return partial(generating.run, cache)


def tables(setup: Setup, out: Path, runs: int) -> Work:
    """Copies of one run under other seeds. Its test set is 25 synthetic photos of 15 animals."""
    import yaml

    from benchmarks.evaluate import part
    from plankexp._utils.files import write_json, write_text
    from plankexp.data.annotations.coco import write_coco
    from plankexp.tables import make_tables
    from plankexp.train import compose

    size = (520, 700)
    _, truth = made_scan(setup, size, 15)
    sides = part(truth, size)
    config = compose(overrides(setup, "laptop")).model_dump(mode="json")
    config["data"]["fingerprint"] = "made"
    scores = dict.fromkeys(("mAP", "AP50", "AP_S", "AP_M", "AP_L", "count_error"), 0.5)
    for seed in range(runs):
        folder = out / str(seed)
        write_text(folder / "config.yaml", yaml.safe_dump(config | {"seed": seed}))
        write_json(folder / "effort.json", {"steps": 1, "seconds": 1})
        write_json(folder / "metrics.json", {"test": scores | {"made_data": True, "true_count": 375}})
        for name, side in zip(("test.truth.json", "test.json"), sides):
            photos = [(f"{number}.png", side) for number in range(25)]
            write_coco(folder / "predictions" / name, photos, CLASSES)
    return partial(make_tables, out)


def results(ecotaxa: bool, setup: Setup, out: Path, animals: int) -> Work:
    """Measurements, tables, COCO files and the report, from scans of 200 animals."""
    from plankexp.data.annotations.coco_reading import read_coco
    from plankexp.data.images import read_image
    from plankexp.data.images.scans import Scan
    from plankexp.ecology.assignment import SampleAssignment
    from plankexp.ecology.conditions import ImageConditions
    from plankexp.ecology.measures import measure
    from plankexp.ecology.objects import ListedObject
    from plankexp.ecology.writer import ResultWriter
    from plankexp.reports.found import PredictionReport
    from plankexp.runs.training_data import TrainingData
    from plankexp.train import compose

    size = (300, 300) if setup.quick else (2400, 3000)
    animals_per_scan = 3 if setup.quick else 200
    image, truth = made_scan(setup, size, animals_per_scan)
    scan = Scan.of(read_image(image))
    [annotated] = read_coco(truth).images.values()
    found = annotated.instances()
    card = TrainingData.gather(compose(overrides(setup, "laptop"))).card()
    scans = max(1, animals // len(found))
    objects = [ListedObject(one, card.taxa[one.label], is_animal=True) for one in found]
    conditions = ImageConditions(5.0, "the benchmark", scan.white)
    measure(scan, found)  # compiles the kernels before the clock starts

    def write() -> None:
        report = PredictionReport(scans, len(card.classes))
        with ResultWriter(out, card.taxa, 0.5, SampleAssignment(), ecotaxa) as writer:
            for number in range(scans):
                measured = writer.measure(f"{number}.png", scan, objects, conditions)
                report.add(report.draw(scan, measured))
                writer.add(scan, measured)
            tallies = writer.write()
        report.write(out / "report.html", writer, tallies, made_data=True, failures=[], notes=[], summary="")

    return write


# For each feature: the function that sets it up, what its size counts, and its usual size.
FEATURES = {
    "--help": (help_text, "calls", 1),
    "start-up": (start_up, "crops", 9000),
    "tables": (tables, "runs", 6),
    "reports": (partial(results, False), "animals", 1000),
    "reports and EcoTaxa": (partial(results, True), "animals", 1000),
    "ddpm": (partial(generator, "ddpm"), "steps and samples", 6),
    "stylegan3": (partial(generator, "stylegan3"), "steps and samples", 6),
    "prepare": (prepare, "crops", 1000),
}


def measured(name: str, setup: Setup, size: int) -> Case:
    out = setup.scratch / "feature"
    shutil.rmtree(out, ignore_errors=True)
    make, unit, _ = FEATURES[name]
    taken = seconds(make(setup, out, size))
    shutil.rmtree(out, ignore_errors=True)
    return {"case": f"{name}, {size} {unit}", "ours_seconds": taken, "megabytes": peak_megabytes()}


def sizes(usual: int, quick: bool) -> list[int]:
    if usual == 1:  # the feature has no size
        return [1]
    return [2] if quick else [usual, 10 * usual]


def run(setup: Setup) -> Iterator[Case]:
    for name, (_, _, usual) in FEATURES.items():
        for size in sizes(usual, setup.quick):
            if setup.only in f"{name}, {size} ":
                with ProcessPoolExecutor(1, get_context("spawn")) as process:
                    yield process.submit(measured, name, setup, size).result()
