"""Write what a review leaves in a folder, for test_stored_review.py. All is synthetic.

    python scripts/store_review.py tests/stored/review-N.zip

The archive is unpacked over tests/stored/2.zip, which has the photo and the model that it starts from.
Run this once for each new format of these files. The earlier archives never change.
"""

import shutil
import sys
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZIP_DEFLATED, ZipFile

from plankexp.predict import predict
from plankexp.review.decision_file import DECISIONS, DecisionFile
from plankexp.review.decisions import DEBRIS_LABEL, Label, Labelled, Naming, SearchedWindow
from plankexp.review.job import JOB
from plankexp.review.learning import MODEL, Learner
from plankexp.review.questions import next_questions
from plankexp.review.sampling import SAMPLE, draw_sample
from plankexp.review.state import Reviewed

START = Path(__file__).parents[1] / "tests/stored/2.zip"
FOLDER = Path("reviewed")
EGG = Label("egg")


def write_review() -> None:
    """The photo's four ovals become eggs: two before Learn, and two as answers to the random sample."""
    Path("samples.csv").write_text("image,volume_l,subsample_fraction,lat,lon\ntest,8,1/4,43.5,7\n")
    Path("weights.csv").write_text("taxon,a,b,length_unit,weight_unit\negg,2,3,mm,mg C\n")
    predict("run/model.safetensors", "lake/images", FOLDER, None, 2, "samples.csv", True, "weights.csv")
    decisions = DecisionFile(FOLDER)
    ovals = [item.outline for item in Reviewed.load(FOLDER).items() if item.is_counted]
    decisions.add(Naming(tuple(Labelled(outline, EGG) for outline in ovals[:2])))
    reviewed = Reviewed.load(FOLDER)
    Learner(reviewed.job).learn(reviewed).write()
    draw_sample(Reviewed.load(FOLDER))
    for photo, box, item in next_questions(Reviewed.load(FOLDER), sys.maxsize):
        if item:
            label = EGG if item.outline in ovals else DEBRIS_LABEL
            decisions.add(Naming((Labelled(item.outline, label),)))
        else:
            decisions.add(SearchedWindow(photo.digest, box))


if __name__ == "__main__":
    target = Path(sys.argv[1]).resolve()
    with TemporaryDirectory() as scratch, chdir(scratch), ZipFile(target, "x", ZIP_DEFLATED) as archive:
        shutil.unpack_archive(START)
        write_review()
        for name in (JOB, DECISIONS, SAMPLE, MODEL.format(1)):
            archive.write(FOLDER / name)
