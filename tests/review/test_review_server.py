"""The review server: whom it answers, what it hands out, and what it leaves behind."""

import errno
import os
import signal
import socket
from urllib.parse import urlsplit

import cv2
import httpx
import numpy as np
import pytest
from benchmarks.browser import review_command
from conftest import dense, random_animals
from review_jobs import block, job_of
from review_server import serving

from plankexp.data.images import read_image
from plankexp.errors import InputError
from plankexp.instances import Instance
from plankexp.review.crops import write_crops
from plankexp.review.decision_file import DecisionFile
from plankexp.review.decisions import Label, Labelled, Naming
from plankexp.review.page import pixels
from plankexp.review.page.api import CALLS
from plankexp.review.page.server import ReviewServer
from plankexp.review.reshaping import joined, split
from plankexp.review.state import Reviewed

OBJECTS = [block(10, 10), block(100, 10)]
DEBRIS = {"name": "debris", "is_taxon": False}


@pytest.fixture
def job(tmp_path):
    return job_of(tmp_path, {"a.png": OBJECTS, "b.png": OBJECTS})


@pytest.fixture
def client(job):
    with serving(job.folder) as server, client_of(server.address) as client:
        client.server = server
        yield client


def client_of(address):
    parts = urlsplit(address)
    return httpx.Client(base_url=f"http://{parts.netloc}", params=parts.query, trust_env=False, timeout=60)


def rejection(job, index=0):
    return {"kind": "name", "objects": [{"id": job.photos[0].found[index].outline.id, "label": DEBRIS}]}


def counted(client):
    return client.post("/api/status", json={}).json()["summary"]["counted"]


def test_only_the_page_itself_is_answered(job, client):
    assert client.server.socket.getsockname()[0] == "127.0.0.1"
    tile = f"/tiles/{job.photos[0].digest}/0/0/0"
    strangers = [
        {"params": {"token": ""}},
        {"params": {"token": "é" + client.server.guard.token}},
        {"headers": {"Host": f"example.org:{client.base_url.port}"}},
        {"headers": {"Origin": "http://example.org"}},
        {"headers": {"Origin": "http://127.0.0.1:1"}},
        {"headers": {"Origin": "null"}},
    ]
    for stranger in strangers:
        for path in ("/", tile, "/files/counts.csv"):
            assert client.get(path, **stranger).status_code == 403
        for name in CALLS:
            assert client.post(f"/api/{name}", json=rejection(job), **stranger).status_code == 403
    assert not (job.folder / "decisions.jsonl").exists()
    assert client.get(tile).status_code == 200
    assert "default-src 'none'" in client.get("/").headers["Content-Security-Policy"]


def test_the_address_for_the_browser_works_once(client):
    address = client.server.guard.address_for_one_use()
    assert client.server.guard.token not in address
    assert httpx.get(address, trust_env=False).headers["Location"] == client.server.address
    assert httpx.get(address, trust_env=False).status_code == 403


def test_only_the_results_are_handed_out(job, client, tmp_path):
    (tmp_path / "private.txt").write_text("private")
    (job.folder / "notes.txt").write_text("private")
    (job.folder / "objects.csv").symlink_to(tmp_path / "private.txt")
    (job.folder / "counts.csv").write_text("counts")
    for name in ("notes.txt", "objects.csv", ".job.json", "..%2Fprivate.txt", "%2E%2E/private.txt"):
        assert client.get(f"/files/{name}").status_code == 404
    assert client.get("/files/counts.csv").text == "counts"


def test_a_bad_decision_gets_one_line_and_is_not_stored(job, client):
    photo = job.photos[0].digest
    on_two_photos = [one.found[0].outline.id for one in job.photos]
    refused = {
        "not valid": {"kind": "draw", "photo": photo, "corners": [[1e300, 0]], "label": DEBRIS},
        "all the way around": {
            "kind": "draw",
            "photo": photo,
            "corners": [[-9, 5], [-5, 9]],
            "label": DEBRIS,
        },
        "has just been changed": {"kind": "name", "objects": [{"id": "gone", "label": DEBRIS}]},
        "same photo": {"kind": "join", "ids": on_two_photos, "label": DEBRIS},
        "plain text": {"kind": "taxon", "name": " "},
        "not alive": {"kind": "taxon", "name": "Bubbles"},
        "Daphnia already": {"kind": "taxon", "name": " DAPHNIA"},
        "less than the largest": {"kind": "sizes", "smallest": 9, "largest": 5},
        "no such decision": {"kind": "undo", "number": 2},
        "model.safetensors": {"kind": "add", "photo": photo, "point": [5, 5], "label": DEBRIS},
    }
    for words, decision in refused.items():
        answer = client.post("/api/decide", json=decision)
        assert answer.status_code == 400 and words in answer.text and "\n" not in answer.text
    assert not DecisionFile(job.folder).all


def test_a_decision_that_the_disk_refuses_is_not_shown_as_done(job, client, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        assert "not saved" in client.post("/api/decide", json=rejection(job)).text
    assert counted(client) == 4
    assert client.post("/api/decide", json=rejection(job)).json()["summary"]["counted"] == 3


def test_a_tab_that_lags_behind_does_not_overrule_a_decision(job, client):
    client.post("/api/decide", json=rejection(job))
    daphnia = {"id": job.photos[0].found[0].outline.id, "label": {"name": "Daphnia", "is_taxon": True}}
    answer = client.post("/api/decide", json={"kind": "name", "objects": [daphnia | {"was_open": True}]})
    assert "Another tab" in answer.text and counted(client) == 3
    client.post("/api/decide", json={"kind": "name", "objects": [daphnia | {"was_open": False}]})
    assert counted(client) == 4


def test_publishing_takes_a_renamed_crop_out_of_its_old_folder(job):
    outline = job.photos[0].found[1].outline
    file = DecisionFile(job.folder)
    file.add(Naming((Labelled(outline, Label("Daphnia")),)))
    crops = write_crops(Reviewed.load(job.folder)).folder
    file.add(Naming((Labelled(outline, Label("Cyclops")),)))
    with serving(job.folder) as server:
        server.finish()
    assert [path.parent.name for path in crops.glob("*/*.png")] == ["Cyclops"]


def test_it_follows_a_later_prediction(job, client, tmp_path):
    client.post("/api/decide", json=rejection(job))
    job_of(tmp_path, {"a.png": [block(11, 10), block(100, 10), block(100, 100)]})
    assert counted(client) == 2


def test_a_missing_photo_is_named_and_its_outlines_are_still_shown(job, client, tmp_path):
    (tmp_path / "b.png").unlink()
    answer = client.post("/api/thumbnails", json={"ids": [job.photos[1].found[0].outline.id]}).json()
    assert "b.png" in answer["failure"] and answer["thumbnails"][0]["outline"]


def test_a_kill_loses_nothing_and_ctrl_c_brings_the_tables_up_to_date(job):
    with review_command(job.folder) as (_, address), client_of(address) as client:
        client.post("/api/decide", json=rejection(job, 0))
    with review_command(job.folder) as (process, address), client_of(address) as client:
        assert counted(client) == 3
        client.post("/api/decide", json=rejection(job, 1))
        process.send_signal(signal.SIGINT)
        assert process.wait(120) == 0
    assert "a.png,Daphnia,0" in (job.folder / "counts.csv").read_text()
    assert "b.png,Daphnia,2" in (job.folder / "counts.csv").read_text()


def test_a_wrong_folder_or_a_busy_port_is_refused(job, tmp_path):
    with pytest.raises(InputError, match="nothing to review"):
        ReviewServer(tmp_path / "nowhere")
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(InputError, match="cannot use port"):
        ReviewServer(job.folder, taken.getsockname()[1])


def test_tiles_show_the_photo_and_a_large_job_decodes_each_photo_once(tmp_path, monkeypatch):
    objects = [block(600, 20, 200, 100), block(10, 10)]
    job = job_of(tmp_path, {"a.png": objects, "b.png": objects}, size=(300, 900))
    photo = read_image(tmp_path / "a.png")
    monkeypatch.setattr(pixels, "OPEN_PIXELS", 300 * 900)
    pictures = pixels.PhotoPixels()
    for place, expected in {(0, 1, 0): photo[:, 512:], (1, 0, 0): photo[::2, ::2]}.items():
        jpeg = np.frombuffer(pictures.tile(job, job.photos[0], *place), np.uint8)
        assert np.abs(cv2.imdecode(jpeg, cv2.IMREAD_COLOR).astype(int) - expected).mean() < 1
    for one in job.photos:
        pictures.thumbnail(job, one.found[0].outline)
    (tmp_path / "a.png").unlink()
    assert pictures.thumbnail(job, job.photos[0].found[1].outline).box == (4, 0, 36, 32)


@pytest.mark.parametrize("seed", range(5))
def test_a_split_keeps_every_pixel_once_and_a_join_undoes_it(seed):
    size = (120, 120)
    rng = np.random.default_rng(seed)
    [whole] = random_animals(rng, size, 1)
    middle = np.argwhere(dense(whole, size)).mean(0)[::-1]
    direction = rng.normal(size=2)
    direction *= 200 / np.hypot(*direction)
    pieces = split(whole, [middle - direction, middle + direction])
    assert len(pieces) == 2
    assert (sum(dense(piece, size).astype(int) for piece in pieces) == dense(whole, size)).all()
    assert (dense(joined(pieces), size) == dense(whole, size)).all()


def test_a_line_between_the_parts_of_an_outline_splits_it():
    whole = Instance(0, 0, np.array([[1, 1, 0, 0, 0, 1, 1]] * 4, bool))
    assert [piece.box for piece in split(whole, [(3, -2), (3, 9)])] == [(0, 0, 2, 4), (5, 0, 7, 4)]
    assert len(split(whole, [(20, -2), (20, 9)])) == 1
