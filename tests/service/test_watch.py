import errno
import json
import os
import signal
import subprocess
import time
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest

import fastmargin as fm
from fastmargin.cli import main
from fastmargin.io.unfinished import has_unwritten_space
from fastmargin.service import watch
from fastmargin.service.ledger import Ledger
from fastmargin.service.watch import Classified, Watcher


class Killed(BaseException):
    pass


@pytest.fixture
def inbox(tmp_path):
    (tmp_path / "in").mkdir()
    return tmp_path / "in"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0, localtime=time.localtime, strftime=time.strftime)
    clock.monotonic = lambda: clock.now
    clock.sleep = lambda seconds: setattr(clock, "now", clock.now + seconds)
    monkeypatch.setattr(watch, "time", clock)
    return clock


@pytest.fixture
def start(classifier, inbox, out, clock):
    return lambda output=out, **options: Watcher(classifier, inbox, output, **options)


@pytest.fixture
def after(clock):
    """What a watcher that polls every second says in so many seconds."""

    def outcomes(seconds, watcher):
        said = []
        for _ in range(seconds):
            said += watcher.poll()
            clock.sleep(1)
        return [o.result.label if isinstance(o, Classified) else "failed" for o in said]

    return outcomes


def labels(out):
    return sorted(json.loads(file.read_text())["label"] for file in out.glob("*/result.json"))


def test_a_file_is_classified_once_after_it_has_settled(start, after, inbox, out, bitmaps):
    (inbox / "a.bmp").write_bytes(bitmaps["malignant"])
    with start() as watcher:
        assert after(2, watcher) == []
        assert not watcher.idle
        assert after(30, watcher) == ["malignant"]
        (inbox / "a.bmp").chmod(0o600)
        assert after(5, watcher) == []
    with start() as watcher:
        assert after(5, watcher) == []
        assert watcher.complete
    assert labels(out) == ["malignant"]


@pytest.mark.parametrize(("pause_s", "meanwhile"), [(8, []), (100, ["failed"])])
def test_a_writer_that_pauses_is_not_given_up_on(start, after, inbox, bitmaps, pause_s, meanwhile):
    (inbox / "a.bmp").write_bytes(bitmaps["malignant"][:300_000])
    with start() as watcher:
        assert after(pause_s, watcher) == meanwhile
        (inbox / "a.bmp").write_bytes(bitmaps["malignant"])
        assert after(4, watcher) == ["malignant"]
        assert watcher.complete


def test_reserved_space_is_not_read_while_its_writer_is_there(start, after, inbox, bitmaps):
    data = bitmaps["malignant"]
    with start() as watcher:
        with (inbox / "a.bmp").open("wb", buffering=0) as file:
            file.truncate(len(data))
            file.write(data[:300_000])
            assert after(15, watcher) == []
            file.write(data[300_000:])
        assert after(4, watcher) == ["malignant"]


def test_space_that_an_unseen_writer_has_reserved_is_waited_for(start, after, inbox, bitmaps):
    path = inbox / "a.bmp"
    path.write_bytes(bitmaps["malignant"][:50_000])
    os.truncate(path, len(bitmaps["malignant"]))
    if not has_unwritten_space(path):
        pytest.skip("this file system does not show unwritten space")
    with start() as watcher:
        assert after(100, watcher) == []
        path.write_bytes(bitmaps["malignant"])
        assert after(5, watcher) == ["malignant"]


def test_a_file_that_goes_away_unclassified_is_mentioned(start, after, inbox, bitmaps, caplog):
    (inbox / "a.bmp").write_bytes(bitmaps["benign"])
    with start() as watcher:
        after(1, watcher)
        (inbox / "a.bmp").unlink()
        assert after(5, watcher) == []
    assert "a.bmp went away before it had a verdict" in caplog.text


def test_a_brief_fault_of_the_output_folder_is_outlasted(start, after, inbox, bitmaps):
    (inbox / "a.bmp").write_bytes(bitmaps["benign"])
    with start() as watcher:
        with mock.patch.object(Ledger, "has", side_effect=fm.OutputError("stale handle")):
            assert after(5, watcher) == ["failed"]
        assert after(15, watcher) == ["benign"]


def test_a_file_that_changes_under_the_classifier_gives_only_the_new_verdict(
    start, after, classifier, inbox, bitmaps, monkeypatch
):
    def classify_then_replace(slide):
        del classifier.classify
        result = classifier.classify(slide)
        (inbox / "a.bmp").write_bytes(bitmaps["malignant"])
        return result

    (inbox / "a.bmp").write_bytes(bitmaps["benign"])
    monkeypatch.setitem(vars(classifier), "classify", classify_then_replace)
    with start() as watcher:
        assert after(8, watcher) == ["malignant"]


def test_a_new_specimen_with_an_old_name_size_and_time_gets_its_own_results(
    start, after, inbox, out, bitmaps
):
    for label, data in bitmaps.items():
        (inbox / "a.bmp").write_bytes(data)
        os.utime(inbox / "a.bmp", (1e9, 1e9))
        with start() as watcher:
            assert after(4, watcher) == [label]
    assert labels(out) == ["benign", "malignant"]
    assert all(folder.name.startswith("a 2001-09-0") for folder in out.glob("[!.]*"))


def test_subfolders_are_watched_but_not_results_notes_or_temporary_files(
    start, after, inbox, bitmaps
):
    for name in ".a.bmp", "a.bmp.TMP", "a.xml", "a_label.bmp", ".cache/a.bmp", "case/a.bmp":
        (inbox / name).parent.mkdir(exist_ok=True)
        (inbox / name).write_bytes(bitmaps["benign"])
    os.mkfifo(inbox / "pipe.bmp")
    for output in "results", "other results":
        with start(inbox / output, ignore=["*_label.*"]) as watcher:
            assert after(20, watcher) == ["benign"]


def test_a_bad_file_is_reported_once_and_in_the_output_folder(start, after, inbox, out):
    (inbox / "a.mrxs").write_text("of an unknown kind")
    for expected in ["failed"], []:
        with start() as watcher:
            assert after(60, watcher) == expected
            assert watcher.idle
            assert not watcher.complete
    (note,) = out.glob("FAILED a */error.txt")
    assert "NO VERDICT for a.mrxs" in note.read_text()
    assert "unsupported format" in note.read_text()


def test_a_file_that_failed_by_a_wrong_option_is_tried_after_a_restart(
    start, after, inbox, bitmaps
):
    (inbox / "a.bmp").write_bytes(bitmaps["benign"])
    with start(channels=["x", "y", "z"]) as watcher:
        assert after(20, watcher) == ["failed"]
    with start() as watcher:
        assert after(4, watcher) == ["benign"]


@pytest.mark.parametrize(
    ("target", "error"),
    [
        ("os.fsync", OSError(errno.ENOSPC, "No space left on device")),
        ("fastmargin.io.slides.file.open_raster", OSError(errno.EIO, "Input/output error")),
        ("fastmargin.duv.classifier.Classifier.classify", fm.DeviceError("the GPU is lost")),
    ],
)
def test_a_failure_of_the_machine_is_reported_once_and_retried(
    start, after, inbox, out, bitmaps, target, error
):
    (inbox / "a.bmp").write_bytes(bitmaps["malignant"])
    with start() as watcher:
        with mock.patch(target, side_effect=error):
            assert after(15, watcher) == ["failed"]
        assert (labels(out), watcher.complete) == ([], False)
        assert after(15, watcher) == ["malignant"]
        assert watcher.complete


@pytest.mark.parametrize("renames", range(7))
def test_a_stop_before_any_rename_loses_and_repeats_nothing(start, inbox, out, bitmaps, renames):
    left, replace, said = iter(range(renames)), Path.replace, []

    def replace_or_die(*paths):
        if next(left, None) is None:
            raise Killed
        return replace(*paths)

    (inbox / "a.bmp").write_bytes(bitmaps["malignant"])
    with (
        mock.patch.object(Path, "replace", replace_or_die),
        start() as first,
        pytest.raises(Killed),
    ):
        said.extend(first.run(until_idle=True))
    with start() as second:
        said.extend(second.run(until_idle=True))
    assert [outcome.folder for outcome in said] == list(out.glob("[!.]*"))
    assert len(list(out.glob("[!.]*/[!.]*"))) == 5


def test_a_folder_that_vanishes_is_waited_for(start, after, inbox, bitmaps, caplog):
    (inbox / "a.bmp").write_bytes(bitmaps["benign"])
    with start() as watcher:
        assert after(4, watcher) == ["benign"]
        away = inbox.rename(inbox.with_name("away"))
        assert (after(10, watcher), watcher.complete) == ([], False)
        (away / "b.bmp").write_bytes(bitmaps["malignant"])
        away.rename(inbox)
        assert after(4, watcher) == ["malignant"]
    assert caplog.text.count("cannot look at") == 1


def test_finished_files_are_neither_opened_nor_looked_up_again(start, after, inbox):
    for number in range(1000):
        (inbox / f"{number}.bmp").touch()
    with mock.patch.object(Ledger, "has", return_value=True) as has, start() as watcher:
        assert after(5, watcher) == []
        assert watcher.complete
    assert has.call_count == 1000


def test_an_output_folder_has_one_watcher(start):
    with start(), pytest.raises(fm.OutputError, match="another watcher"):
        start()


def test_mistakes_are_refused_at_the_start(start, inbox):
    with pytest.raises(fm.InputError, match="folder of their own"):
        start(inbox)
    with pytest.raises(fm.InputError, match="finite seconds"):
        start(settle_s=float("nan"))
    inbox.rmdir()
    with pytest.raises(fm.InputError, match="no such folder"):
        start()


def test_once_prints_json_and_fails_if_a_file_has_no_verdict(
    classifier, inbox, out, bitmaps, clock, capsys
):
    (inbox / "a.bmp").write_bytes(bitmaps["malignant"])
    (inbox / "b.bmp").touch()
    with mock.patch("fastmargin.cli.common.open_classifier") as opened:
        opened.return_value.__enter__.return_value = classifier
        status = main(["watch", str(inbox), "-o", str(out), "--once", "--json"])
    printed, complaints = capsys.readouterr()
    assert (status, json.loads(printed)["label"]) == (1, "malignant")
    assert "b.bmp: the file is empty" in complaints


@pytest.mark.slow
def test_signals_lose_and_repeat_nothing(command, inbox, out, bitmaps):
    for number in range(12):
        (inbox / f"{number}.bmp").write_bytes(bitmaps["malignant"])
    words, lines = command("watch", inbox, "-o", out, "--json", "--settle-s", 0), []
    for stop, status in (signal.SIGKILL, -9), (signal.SIGTERM, 0), (signal.SIGINT, 0):
        with subprocess.Popen(words, stdout=subprocess.PIPE) as process:
            lines.append(process.stdout.readline())
            process.send_signal(stop)
            lines += process.stdout
        assert process.returncode == status
    lines += subprocess.check_output([*words, "--once"]).splitlines()
    sources = [json.loads(line)["provenance"]["source"] for line in lines]
    assert sorted(sources) == sorted(map(str, inbox.iterdir()))
    assert labels(out) == ["malignant"] * 12
