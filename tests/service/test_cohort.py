import csv
import dataclasses
import errno
import io
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import openpyxl
import pytest
from PIL import Image

import fastmargin as fm
from fastmargin.cli import main
from fastmargin.learning import progress
from fastmargin.report import folders
from fastmargin.service.cohort import archive, classify_cohort
from fastmargin.service.cohort import run as running
from fastmargin.service.inbox import Version
from fastmargin.service.ledger import Ledger
from fastmargin.service.listing import Listed


class Killed(BaseException):
    pass


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def tiny_path(tiny_model, tmp_path_factory):
    path = tmp_path_factory.mktemp("tiny") / "tiny.fmm"
    tiny_model.save(path)
    return path


@pytest.fixture(scope="module")
def bitmaps(cohort):
    """By label: BMP files of equal length, cut from the slides that the model has learnt."""
    files = {"benign": io.BytesIO(), "malignant": io.BytesIO()}
    for label, file in files.items():
        with Image.open(min(cohort.parent.glob(f"*-{label}-*.jpg"))) as slide:
            slide.crop((600, 600, 1000, 1000)).save(file, "BMP")
    return {label: file.getvalue() for label, file in files.items()}


@pytest.fixture
def put(bitmaps):
    def write(name, label="benign"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(bitmaps.get(label, b"BM not an image"))

    return write


@pytest.fixture
def run(capsys, tiny_path):
    return lambda *words: (main(["classify", "-m", str(tiny_path), *words]), *capsys.readouterr())


def table(path="out/summary.csv"):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def parsed(lines):
    return [json.loads(line) for line in lines.splitlines()]


def labels(summary):
    return [row.label for row in summary.rows]


def test_a_folder_is_finished_past_its_failures(run, put):
    put("in/a/scan.bmp"), put("in/b/scan.bmp", "malignant"), put("in/=cut.bmp", "damaged")
    put("in/notes.xlsx"), put("in/a/scan_label.bmp")
    status, out, err = run("in", "in/a/scan.bmp", "absent.tif", "-o", "out", "--ignore=*_label.*")
    assert status == 1
    assert "4 slides: 1 malignant, 1 benign, 0 indeterminate, 2 failed. SYNTHETIC" in out
    assert "2 of 4 slides failed:\n  in/=cut.bmp\n  absent.tif\n" in err
    assert [(row["file"], row["label"], row["folder"], bool(row["error"])) for row in table()] == [
        ("in/=cut.bmp", "failed", "", True),
        ("in/a/scan.bmp", "benign", "a_scan", False),
        ("in/b/scan.bmp", "malignant", "b_scan", False),
        ("absent.tif", "failed", "", True),
    ]
    assert sorted(path.name for path in Path("out").glob("[!.]*")) == [
        "a_scan",
        "b_scan",
        "summary.csv",
    ]


def test_a_workbook_needs_no_labels_and_its_text_stays_text(run, put):
    put("lab/=1+1.bmp"), put("lab/é.bmp", "malignant")
    book = openpyxl.Workbook()
    for row in (["File", "Patient"], ["é.bmp", "@p1"], ["gone.bmp", "p2"]):
        book.active.append(row)
    book.save("lab/slides.xlsx")
    os.chdir("lab")
    assert run("slides.xlsx", "=1+1.bmp", "-o", "out", "--no-reports")[0] == 1
    rows = table()
    assert [(row["file"], row["patient"], row["label"]) for row in rows] == [
        ("é.bmp", "'@p1", "malignant"),
        ("gone.bmp", "p2", "failed"),
        ("'=1+1.bmp", "", "benign"),
    ]
    assert "row 3: there is no file" in rows[1]["error"]
    assert [path.name for path in Path("out").glob("[!.]*")] == ["summary.csv"]


@pytest.mark.parametrize("options", [(), ("--no-reports",), ("--overwrite",)])
def test_the_same_command_again_repeats_every_line_and_classifies_nothing(run, put, options):
    put("in/a.bmp", "malignant"), put("in/\udcff.bmp")
    Image.fromarray(np.zeros((400, 400, 3), np.uint8)).save("in/black.png")  # whose score is NaN
    status, first, _ = run("in", "-o", "out", "--json", *options)
    Path("in/a.bmp").chmod(0o600)
    with mock.patch.object(fm.Classifier, "__init__", side_effect=AssertionError):
        again = run("in", "-o", "out", "--json", *options)
    assert (status, len(first.splitlines())) == (0, 3)
    assert (again[0], parsed(again[1])) == (0, parsed(first))
    assert "3 slides (3 from an earlier run)" in again[2]
    assert len(list(Path("out").glob("summary*"))) == 1


def test_a_kill_between_a_report_and_its_record_loses_nothing(tiny_model, put):
    put("in/a.bmp"), put("in/b.bmp", "malignant"), put("in/c.bmp")
    finish = archive.Archive.finish

    def dying(self, slide, *rest):
        if slide.path.endswith("c.bmp"):
            raise Killed
        finish(self, slide, *rest)

    with mock.patch.object(archive.Archive, "finish", dying), pytest.raises(Killed):
        classify_cohort("in", tiny_model, "out")
    assert Path("out/c/result.json").exists()
    summary = classify_cohort("in", tiny_model, "out")
    assert (labels(summary), summary.reused) == (["benign", "malignant", "benign"], 2)
    assert [row.folder for row in summary.rows] == ["a", "b", "c"]


def test_of_the_files_open_in_a_crash_only_the_one_that_caused_it_fails(
    tiny_model, put, crashing_decoder
):
    put("in/a.bmp", "malignant"), put("in/crash.bmp")
    for name in ("a.bmp", "crash.bmp"):
        Ledger(Path("out/.fastmargin-classify")).add("reading", str(Path("in", name).resolve()))
    for _ in range(2):
        summary = classify_cohort("in", tiny_model, "out")
        assert labels(summary) == ["malignant", "failed"]
        assert summary.rows[1].error.startswith("in/crash.bmp: reading it crashes the process")


def test_a_damaged_record_is_never_reused(tiny_model, put, mutations):
    put("a.bmp", "malignant")
    classify_cohort("a.bmp", tiny_model, "out", reports=False)
    slide, version = Listed("a.bmp"), Version.of(Path("a.bmp").stat())
    recipe = running._recipe(tiny_model, {"channels": None, "pixel_size_um": None}, {})
    kept = archive.Archive(Path("out"), recipe, reports=False, overwrite=False)
    record = kept.ledger.path("slide", slide.place, False)
    whole = record.read_bytes()
    for data in (whole, *mutations(whole, 200)):
        record.write_bytes(data)
        assert (kept.reuse(slide, version) is not None) == (data == whole)
    assert labels(classify_cohort("a.bmp", tiny_model, "out", reports=False)) == ["malignant"]


@pytest.mark.parametrize("change", ["file", "model", "channels", "precision", "result"])
def test_a_result_that_no_longer_stands_is_neither_reused_nor_replaced_unasked(
    tiny_model, put, change
):
    put("a.bmp")
    classify_cohort("a.bmp", tiny_model, "out")
    model, options = tiny_model, {}
    if change == "file":  # of the same size and time
        before = Path("a.bmp").stat()
        put("a.bmp", "malignant")
        os.utime("a.bmp", ns=(before.st_atime_ns, before.st_mtime_ns))
    elif change == "model":
        settings = dataclasses.replace(model.settings, score_threshold=0.5)
        model = dataclasses.replace(model, settings=settings)
    elif change == "result":
        Path("out/a/result.json").write_text("{}")
    else:
        options = {change: {"channels": [0, 1, None], "precision": "fp32"}[change]}
    old = Path("out/a/result.json").read_bytes()

    (row,) = classify_cohort("a.bmp", model, "out", **options).rows
    assert (row.label, Path("out/a/result.json").read_bytes()) == ("failed", old)
    assert "--overwrite" in row.error
    summary = classify_cohort("a.bmp", model, "out", overwrite=True, **options)
    assert (summary.reused, summary.failures) == (0, [])
    assert Path("out/a/result.json").read_bytes() != old


def test_what_the_user_edited_is_kept_and_what_they_removed_is_redone(tiny_model, put):
    put("in/a.bmp"), put("in/b.bmp")
    classify_cohort("in", tiny_model, "out")
    for name in ("a/report.html", "summary.csv"):
        Path("out", name).write_text("annotated")
    shutil.rmtree("out/b")
    summary = classify_cohort("in", tiny_model, "out", threads=1)
    assert (summary.reused, summary.table) == (1, Path("out/summary-2.csv"))
    assert Path("out/b/report.html").exists()
    assert {Path("out", n).read_text() for n in ("a/report.html", "summary.csv")} == {"annotated"}


def test_a_slide_that_now_fails_does_not_keep_its_old_verdict(tiny_model, put):
    put("in/a.bmp", "benign")
    classify_cohort(["in"], tiny_model, "out")
    assert Path("out/a/result.json").exists()
    Path("in/a.bmp").write_bytes(Path("in/a.bmp").read_bytes()[:999])
    assert classify_cohort(["in"], tiny_model, "out", overwrite=True).failures
    assert not list(Path("out/a").glob("[!.]*"))


def test_a_file_that_changes_during_the_run_gets_no_verdict(tiny_model, put):
    put("a.bmp")
    perform = running.perform

    def replacing(*arguments):
        output = perform(*arguments)
        put("a.bmp", "malignant")
        os.utime("a.bmp", (1, 1))
        return output

    with mock.patch.object(running, "perform", replacing):
        (row,) = classify_cohort("a.bmp", tiny_model).rows
    assert (row.label, "changed during the run" in row.error) == ("failed", True)


def test_a_report_that_fails_keeps_its_verdict_and_is_tried_again(run, put):
    put("a.bmp", "malignant")
    with mock.patch.object(folders, "write_folder", side_effect=fm.OutputError("disk full")):
        status, out, err = run("a.bmp", "-o", "out")
    assert (status, "MALIGNANT" in out, "disk full" in err) == (1, True, True)
    assert run("a.bmp", "-o", "out")[0] == 0
    assert Path("out/a/report.html").exists()


def test_a_full_disk_is_in_the_count_and_uses_up_no_names(tiny_model, put):
    put("a.bmp", "malignant")
    full = OSError(errno.ENOSPC, "No space left on device")
    with mock.patch.object(Path, "write_bytes", side_effect=full):
        assert labels(classify_cohort("a.bmp", tiny_model, "out")) == ["failed"]
    with mock.patch.object(archive.Archive, "finish", side_effect=fm.OutputError("disk full")):
        assert "0 failed; 1 NOT SAVED" in str(classify_cohort("a.bmp", tiny_model, "out"))
    assert [row.folder for row in classify_cohort("a.bmp", tiny_model, "out").rows] == ["a"]


def test_progress_shows_the_time_left(run, put, monkeypatch):
    put("in/a.bmp"), put("in/b.bmp")
    monkeypatch.setattr(progress, "LOG_EVERY_S", 0)
    _, out, err = run("in", "--json")
    assert [result["label"] for result in parsed(out)] == ["benign"] * 2
    assert re.search(r"^slides: 2/2, \d\d:\d\d left$", err, re.MULTILINE)


def test_an_empty_folder_is_an_error(run):
    Path("in").mkdir()
    assert run("in") == (1, "", "fastmargin: error: in: there is no slide in it\n")


def test_finding_a_folder_takes_no_longer_when_many_share_the_name():
    claim = lambda n: folders.claim_folder("out", "scan", f"slide {n}", overwrite=False)  # noqa: E731
    claimed = [claim(n) for n in range(100)]
    assert len(set(claimed)) == 100
    with mock.patch.object(os.path, "lexists", wraps=os.path.lexists) as looks:
        assert claim(99) == claimed[99]
    assert looks.call_count < 15
    folders.release_folder(claimed[0])
    assert claim(5) == claimed[5]


@pytest.mark.slow
def test_a_killed_command_is_finished_by_running_it_again(run, put, tiny_path):
    for number in range(12):
        put(f"in/{number:02}/scan.bmp", ("benign", "malignant")[number % 2])
    words = "in", "-o", "out", "--json"
    command = [sys.executable, "-m", "fastmargin", "classify", "-m", tiny_path, *words]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as first:
        before = [json.loads(first.stdout.readline()) for _ in range(3)]
        first.kill()
    assert not Path("out/summary.csv").exists()
    status, out, _ = run(*words)
    assert (status, parsed(out)[:3]) == (0, before)
    assert [row["label"] for row in table()] == ["benign", "malignant"] * 6
    assert len(list(Path("out").glob("*/result.json"))) == len(out.splitlines()) == 12


@pytest.mark.slow
@pytest.mark.parametrize(
    "words", [("classify",), ("watch", "--once", "--settle-s=0", "--patience-s=0")]
)
def test_a_file_that_crashes_its_decoder_ends_only_one_run(put, tiny_path, crashing_decoder, words):
    put("in/a.bmp"), put("in/crash.bmp"), put("in/d.bmp", "malignant")
    words = [*words, "in", "-o", "out", "-m", str(tiny_path)]
    assert subprocess.run([sys.executable, "-m", "fastmargin", *words]).returncode == 139
    assert main(words) == 1
    assert sorted(file.parent.name[0] for file in Path("out").glob("*/result.json")) == ["a", "d"]


@pytest.mark.slow
def test_a_cluster_that_loses_a_worker_loses_no_slide(tiny_model, put, local_cluster, caplog):
    for number in range(24):
        put(f"in/{number:02}/scan.bmp", ("benign", "malignant", "damaged")[number % 3])
    seen = []
    with local_cluster(2) as cluster:
        pids = [nanny.pid for nanny in cluster.workers.values()]

        def note(outcome):
            seen.append(outcome.path)
            if len(seen) == 6:
                os.kill(pids[0], signal.SIGKILL)

        address = cluster.scheduler_address
        summary = classify_cohort("in", tiny_model, "out", scheduler=address, on_slide=note)
    assert "lost the worker" in caplog.text
    assert sorted(seen) == sorted(Path("in").glob("*/scan.bmp"))
    assert labels(summary) == ["benign", "malignant", "failed"] * 8
    assert all(row.error.startswith(row.file) for row in summary.failures)
    assert len(list(Path("out").glob("*/result.json"))) == 16
    here = classify_cohort("in", tiny_model, "out")
    assert (here.reused, [r.score for r in here.rows]) == (16, [r.score for r in summary.rows])
