import contextlib
import io
import itertools
import json
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastmargin as fm
from fastmargin.duv.assessment import Assessment
from fastmargin.service.worker import lanes as worker
from fastmargin.service.worker import protocol
from fastmargin.service.worker.pixels import read_pixels


class Client:
    def __init__(self, requests, replies):
        self.requests, self.replies, self._ids = requests, replies, itertools.count(1)
        self.ready = self.receive()

    def send(self, op, **fields):
        request = {"version": 1, "id": next(self._ids), "op": op, **fields}
        self.requests.write(json.dumps(request).encode() + b"\n")
        return request["id"]

    def receive(self):
        return json.loads(self.replies.readline())

    def call(self, op, **fields):
        sent, reply = self.send(op, **fields), self.receive()
        assert reply["id"] == sent
        return reply

    def start(self, image):
        return self.call("start", height=image.shape[0], width=image.shape[1])["scan"]


def code(reply):
    assert reply["ok"] == ("error" not in reply)
    assert reply["ok"] or "result" not in reply
    return None if reply["ok"] else reply["error"]["code"]


@pytest.fixture
def client(classifier):
    (worker_in, client_out), (client_in, worker_out) = os.pipe(), os.pipe()

    def serve():
        with os.fdopen(worker_in, "rb") as requests, os.fdopen(worker_out, "wb") as replies:
            worker.serve(lambda: classifier, requests, replies)

    with mock.patch.object(classifier, "close"), ThreadPoolExecutor(1) as thread:
        served = thread.submit(serve)
        with os.fdopen(client_in, "rb") as replies:
            with os.fdopen(client_out, "wb", buffering=0) as requests:
                yield Client(requests, replies)
            assert replies.read() == b""
        served.result()


@pytest.fixture
def share(tmp_path):
    def write(image, **fields):
        (tmp_path / "pixels").write_bytes(image.tobytes())
        height, width, _ = image.shape
        return {"path": str(tmp_path / "pixels"), "height": height, "width": width, **fields}

    return write


@pytest.fixture
def stall():
    """Holds every verdict back while it is entered."""

    @contextlib.contextmanager
    def stalled():
        go, result = threading.Event(), Assessment.result
        with mock.patch.object(Assessment, "result", lambda *a: go.wait(60) and result(*a)):
            try:
                yield
            finally:
                go.set()

    return stalled


def test_it_announces_its_model_and_limits(client, classifier):
    assert client.ready["event"] == "ready"
    assert client.ready["provenance"]["model"] == classifier.model.fingerprint
    assert client.ready["limits"]["scans"] == worker.MAX_SCANS


def test_it_says_why_it_is_not_ready(tmp_path):
    replies = io.BytesIO()
    with pytest.raises(fm.ModelError):
        worker.serve(lambda: fm.Classifier(tmp_path / "absent.fmm"), io.BytesIO(), replies)
    said = json.loads(replies.getvalue())
    assert (said["event"], said["error"]["code"]) == ("failed", "model")


def test_a_path_pixels_and_a_scan_give_the_librarys_result(
    client, classifier, share, images, bitmaps, tmp_path
):
    image, report = images["malignant"], {"directory": str(tmp_path / "out"), "name": "a"}
    (tmp_path / "a.bmp").write_bytes(bitmaps["malignant"])
    bgr = share(image[..., ::-1], channel_order="bgr")
    replies = [
        client.call("classify", path=str(tmp_path / "a.bmp"), report=report),
        client.call("classify", pixels=bgr, report=report),
    ]
    scan = client.start(image)
    client.call("tile", scan=scan, x=0, y=0, pixels=share(image[:, :200]))
    assert code(client.call("finish", scan=scan)) == "input"
    snapshot = client.call("snapshot", scan=scan)["snapshot"]
    assert snapshot["provisional"]
    assert "label" not in snapshot
    client.call(
        "tile", scan=scan, x=200, y=0, pixels=share(image[:, 200:, ::-1], channel_order="bgr")
    )
    replies.append(client.call("finish", scan=scan, report=report))
    assert code(client.call("snapshot", scan=scan)) == "unknown_scan"

    expected = classifier.classify(image).to_dict()
    for reply, name in zip(replies, ("a", "a-2", "a-3"), strict=True):
        assert reply["result"]["patches"] == expected["patches"]
        assert reply["report"] == {"folder": str(tmp_path / "out" / name)}
        assert json.loads((tmp_path / "out" / name / "result.json").read_text()) == reply["result"]


def test_declared_background_is_not_benign(client, images):
    scan = client.start(images["benign"])
    assert client.call("background", scan=scan, x=0, y=0, width=430, height=100)["ok"]
    result = client.call("finish", scan=scan, missing_is_background=True)["result"]
    assert (result["label"], result["reason"]) == ("indeterminate", "no_tissue")


def test_a_report_that_cannot_be_written_does_not_lose_the_verdict(client, share, images):
    pixels = share(images["malignant"])
    reply = client.call("classify", pixels=pixels, report={"directory": pixels["path"]})
    assert (reply["result"]["label"], reply["report"]["error"]["code"]) == ("malignant", "output")


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (b"hello", (None, "bad_request")),
        (b"[" * 60_000, (None, "bad_request")),
        (b'{"version":1,"id":"\xff","op":"cancel","scan":1}', (None, "bad_request")),
        (b'{"version":1,"id":true,"op":"cancel","scan":1}', (None, "bad_request")),
        (b'{"version":1,"id":7,"op":"can', (7, "bad_request")),
        (b'{"id":7,"op":"cancel","scan":1}', (7, "bad_request")),
        (b'{"version":2,"id":"seven","op":"dance"}', ("seven", "unsupported_version")),
        (b'{"version":1,"id":7,"op":"dance"}', (7, "bad_request")),
        (b'{"version":1,"id":7,"op":"cancel","scan":"1"}', (7, "bad_request")),
        (b'{"version":1,"id":7,"op":"finish","scan":1,"timeout":1}', (7, "bad_request")),
        (b'{"version":1,"id":7,"op":"classify"}', (7, "bad_request")),
        (b'{"version":1,"id":7,"op":"classify","path":"a\\u0000"}', (7, "bad_request")),
        (b'{"version":1,"id":7,"op":"classify","path":"absent.png"}', (7, "input")),
        (b'{"version":1,"id":7,"op":"start","height":9999999,"width":9999999}', (7, "input")),
        (b'\xef\xbb\xbf{"version":1,"id":7,"op":"cancel","scan":1}\r\n', (7, "unknown_scan")),
        (b'{"version":1,"id":7,"path":"' + b"a" * 200_000 + b'"}', (7, "too_long")),
    ],
    ids=lambda value: ascii(value[:60]),
)
def test_a_bad_request_gets_one_reply_with_its_id(client, line, expected):
    client.requests.write(line + b"\n")
    reply = client.receive()
    assert (reply["id"], code(reply)) == expected
    assert code(client.call("cancel", scan=1)) == "unknown_scan"


@given(
    op=st.sampled_from(["start", "tile", "background", "snapshot", "finish", "cancel"]),
    fields=st.dictionaries(
        st.sampled_from(["scan", "x", "y", "width", "height", "pixels", "timeout_s", "report"]),
        st.none() | st.integers(-1, 2) | st.floats() | st.text() | st.just(2**70),
        max_size=3,
    ),
)
def test_any_request_is_answered_and_none_is_an_internal_error(client, op, fields):
    assert code(client.call(op, **fields)) != "internal"


def test_each_damaged_line_gets_one_reply_and_none_is_an_internal_error(
    client, share, images, mutations
):
    image = images["malignant"]
    scan, tile = client.start(image), share(image) | {"height": 8, "width": 9, "row_stride": 1290}
    for op, fields in {
        "tile": {"scan": scan, "x": 10, "y": 20, "pixels": tile | {"dtype": "uint8", "offset": 3}},
        "background": {"scan": scan, "x": 10, "y": 20, "width": 30, "height": 40},
        "finish": {"scan": scan, "timeout_s": 1.5, "missing_is_background": False},
        "classify": {"pixels": tile, "channels": None, "pixel_size_um": 0.5},
        "start": {"height": 300, "width": 300, "pixel_size_um": 0.5},
    }.items():
        line = json.dumps({"version": 1, "id": 1, "op": op, **fields}).encode()
        for damaged in filter(bytes.strip, mutations(line, 300)):
            client.requests.write(damaged + b"\n")
            reply = client.receive()
            assert (code(reply) != "internal", "result" in reply) == (True, False), damaged
            if reply["ok"] and "scan" in reply:
                client.call("cancel", scan=reply["scan"])
    client.call("tile", scan=scan, x=0, y=0, pixels=share(image))
    assert client.call("finish", scan=scan)["result"]["label"] == "malignant"


@given(
    size=st.tuples(st.integers(1, 9), st.integers(1, 9)),
    offset=st.integers(0, 9),
    padding=st.integers(0, 5) | st.sampled_from([65_000, 70_000]),
    dtype=st.sampled_from(["uint8", "uint16"]),
)
def test_pixels_are_read_at_any_offset_and_stride_but_not_past_the_end(
    tmp_path, size, offset, padding, dtype
):
    image = np.random.default_rng(0).integers(0, 65536, (*size, 3)).astype(dtype)
    data, path = (
        b"x" * offset + (b"x" * padding).join(map(np.ndarray.tobytes, image)),
        tmp_path / "p",
    )
    pixels = protocol.Pixels(str(path), *size, offset, image[0].nbytes + padding, dtype)
    path.write_bytes(data)
    np.testing.assert_array_equal(read_pixels(pixels), image)
    path.write_bytes(data[:-1])
    with pytest.raises(fm.InputError, match="the pixels end at byte"):
        read_pixels(pixels)


def test_a_bad_tile_leaves_the_scan_usable(client, share, images, tmp_path):
    scan, good = client.start(images["malignant"]), share(images["malignant"])
    os.mkfifo(tmp_path / "pipe")
    for bad in (
        {"offset": 1},
        {"row_stride": 3},
        *({"path": str(tmp_path / n)} for n in ("pipe", "no")),
    ):
        assert code(client.call("tile", scan=scan, x=0, y=0, pixels=good | bad)) == "input"
    assert code(client.call("tile", scan=scan, x=1, y=0, pixels=good)) == "input"
    assert client.call("tile", scan=scan, x=0, y=0, pixels=good)["ok"]
    assert client.call("finish", scan=scan)["result"]["label"] == "malignant"


def test_a_finish_that_times_out_may_be_sent_again(client, share, images, stall):
    scan = client.start(images["malignant"])
    client.call("tile", scan=scan, x=0, y=0, pixels=share(images["malignant"]))
    with stall():
        assert code(client.call("finish", scan=scan, timeout_s=0)) == "timeout"
    assert client.call("finish", scan=scan)["result"]["label"] == "malignant"


def test_a_scan_gives_one_verdict_however_many_finishes_wait(client, images):
    scan = client.start(images["benign"])
    for _ in range(2):
        client.send("finish", scan=scan, missing_is_background=True)
    assert {code(client.receive()) for _ in range(2)} == {None, "unknown_scan"}


def test_a_cancel_overtakes_a_finish(client, images, stall):
    scan = client.start(images["benign"])
    with stall():
        finish = client.send("finish", scan=scan, missing_is_background=True)
        cancel = client.send("cancel", scan=scan)
        replies = [client.receive()]
    replies.append(client.receive())
    assert {reply["id"]: code(reply) for reply in replies} == {finish: "cancelled", cancel: None}


def test_open_scans_are_bounded_and_leave_no_thread(client, images):
    before = set(threading.enumerate())
    scans = [client.start(images["benign"]) for _ in range(worker.MAX_SCANS)]
    assert code(client.call("start", height=400, width=400)) == "too_many_scans"
    for scan in scans:
        assert client.call("snapshot", scan=scan)["ok"]
    lanes = [t for t in set(threading.enumerate()) - before if t.name.startswith("ThreadPool")]
    for scan in scans:
        assert client.call("cancel", scan=scan)["ok"]
    assert client.start(images["benign"]) not in scans
    client.call("snapshot", scan=scans[-1] + 1)
    for lane in lanes:
        lane.join(30)
    assert [lane.is_alive() for lane in lanes] == [False] * worker.MAX_SCANS


def test_waiting_requests_are_bounded(monkeypatch, request, share, images, stall):
    monkeypatch.setattr(worker, "MAX_PENDING", 1)
    client, pixels = request.getfixturevalue("client"), share(images["benign"])
    with stall():
        client.send("classify", pixels=pixels)
        assert code(client.call("classify", pixels=pixels)) == "busy"
    assert client.receive()["result"]["label"] == "benign"


def test_requests_are_answered_after_the_input_closes(client, share, images):
    client.start(images["benign"])
    client.send("classify", pixels=share(images["malignant"]))
    client.requests.close()
    assert client.receive()["result"]["label"] == "malignant"


def test_what_a_library_prints_stays_out_of_the_protocol():
    program = (
        "import os, fastmargin as fm, fastmargin.cli as cli\n"
        "def noisy(_): os.write(1, b'native\\n'); print('python'); raise fm.DeviceError('lost')\n"
        "cli.common.open_classifier = noisy\n"
        "raise SystemExit(cli.main(['worker']))"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, json.loads(done.stdout)["event"]) == (1, "failed")
    assert done.stderr.startswith("native\npython\n")
