"""A warm classifier that answers each line of a stream with one line."""

import dataclasses
import itertools
import json
import logging
import threading
import uuid
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, BinaryIO, TypeAlias

import fastmargin as fm
from fastmargin.io.slides import Slide
from fastmargin.ops.arrays import Array
from fastmargin.report.duv.files import write_report
from fastmargin.service.failures import RefusedError, describe
from fastmargin.service.worker import protocol
from fastmargin.service.worker.pixels import read_pixels

_log = logging.getLogger(__name__)

MAX_SCANS = 8
MAX_PENDING = 1024

Fields: TypeAlias = dict[str, Any]


def serve(
    open_classifier: Callable[[], "fm.Classifier"], requests: BinaryIO, replies: BinaryIO
) -> None:
    """Announce readiness, or the error that is then raised; return when the requests end."""
    lock = threading.Lock()

    def send(fields: Fields) -> None:
        line = json.dumps({"version": protocol.VERSION, **fields}, separators=(",", ":"))
        with lock:
            replies.write(line.encode() + b"\n")
            replies.flush()

    try:
        classifier = open_classifier()
    except Exception as error:
        send({"event": "failed", **_error(error)})
        raise
    with classifier:
        limits = {
            "line_bytes": protocol.MAX_LINE_BYTES,
            "scans": MAX_SCANS,
            "pending": MAX_PENDING,
        }
        provenance = dataclasses.asdict(classifier.provenance)
        send({"event": "ready", "limits": limits, "provenance": provenance})
        worker = _Worker(classifier, send)
        try:
            for line in protocol.read_lines(requests):
                worker.take(line)
            worker.drain()
        finally:
            worker.close()


class _Worker:
    """Each scan has a lane, a thread that serves it in order, and whole slides share one.

    The thread that reads requests never waits for a lane, so a cancel overtakes.
    """

    def __init__(self, classifier: "fm.Classifier", send: Callable[[Fields], None]) -> None:
        self._classifier, self._send = classifier, send
        self._slides = ThreadPoolExecutor(1)
        self._scans: dict[int, tuple[fm.LiveScan, ThreadPoolExecutor]] = {}
        self._numbers = itertools.count(1)  # never reused, so a late tile joins no other specimen
        self._room = threading.Semaphore(MAX_PENDING)
        self._unanswered: set[Future[None]] = set()

    def take(self, line: bytes) -> None:
        try:
            request = protocol.parse(line)
            match request:
                case protocol.Start():
                    fields = self._start(request)
                case protocol.Cancel():
                    self._scan(request.scan)[0].cancel()
                    self._forget(request.scan)
                    fields = {}
                case protocol.Classify():
                    return self._queue(self._slides, request.id, lambda: self._classify(request))
                case _:
                    scan, lane = self._scan(request.scan)
                    return self._queue(lane, request.id, lambda: self._advance(scan, request))
        except Exception as error:
            return self._send({"id": protocol.salvage_id(line), "ok": False, **_error(error)})
        return self._send({"id": request.id, "ok": True, **fields})

    def drain(self) -> None:
        wait(self._unanswered.copy())

    def close(self) -> None:
        self._classifier.close()  # which cancels what is running
        for _, lane in self._scans.copy().values():
            lane.shutdown(cancel_futures=True)
        self._slides.shutdown(cancel_futures=True)

    def _queue(self, lane: ThreadPoolExecutor, id: protocol.Id, work: Callable[[], Fields]) -> None:
        def answer() -> None:
            try:
                fields = {"ok": True, **work()}
            except Exception as error:
                fields = {"ok": False, **_error(error)}
            self._room.release()  # first, since the client may answer the reply at once
            self._send({"id": id, **fields})

        if not self._room.acquire(blocking=False):
            raise RefusedError("busy", f"{MAX_PENDING} requests are waiting; read their replies")
        try:
            queued = lane.submit(answer)
        except BaseException:
            self._room.release()
            raise
        self._unanswered.add(queued)
        queued.add_done_callback(self._unanswered.discard)

    def _scan(self, number: int) -> tuple["fm.LiveScan", ThreadPoolExecutor]:
        try:
            return self._scans[number]
        except KeyError:
            raise RefusedError("unknown_scan", f"scan {number} is not open") from None

    def _forget(self, number: int) -> None:
        """Its lane answers what is queued there, and ends when it is no longer referred to."""
        self._scans.pop(number, None)

    def _start(self, request: protocol.Start) -> Fields:
        if len(self._scans) >= MAX_SCANS:
            raise RefusedError("too_many_scans", f"{MAX_SCANS} are open; finish or cancel one")
        scan = self._classifier.start_scan(
            request.height, request.width, pixel_size_um=request.pixel_size_um
        )
        number = next(self._numbers)
        self._scans[number] = scan, ThreadPoolExecutor(1)
        return {"scan": number}

    def _advance(
        self,
        scan: "fm.LiveScan",
        request: protocol.Tile | protocol.Background | protocol.Snapshot | protocol.Finish,
    ) -> Fields:
        match request:
            case protocol.Tile():
                scan.add_tile(read_pixels(request.pixels), request.x, request.y)
            case protocol.Background():
                scan.add_background(request.x, request.y, request.width, request.height)
            case protocol.Snapshot():
                return {"snapshot": scan.snapshot().to_dict()}
            case protocol.Finish():
                result = scan.finish(
                    request.timeout_s, missing_is_background=request.missing_is_background
                )
                self._scan(request.scan)  # an earlier finish in this lane may have closed it
                self._forget(request.scan)
                return _verdict(result, scan.canvas, request.report)
        return {}

    def _classify(self, request: protocol.Classify) -> Fields:
        if (request.path is None) == (request.pixels is None):
            raise RefusedError("bad_request", "classify takes either `path` or `pixels`")
        with fm.open_slide(
            read_pixels(request.pixels) if request.pixels else request.path,
            channels=request.channels,
            pixel_size_um=request.pixel_size_um,
        ) as slide:
            return _verdict(self._classifier.classify(slide), slide, request.report)


def _verdict(result: "fm.Result", image: Slide | Array, report: protocol.Report | None) -> Fields:
    """A report that fails does not take the verdict with it."""
    fields: Fields = {"result": result.to_dict()}
    if report is not None:
        try:
            folder = write_report(
                result, image, report.directory, name=report.name, identity=uuid.uuid4().hex
            )
            fields["report"] = {"folder": str(folder)}
        except Exception as error:
            fields["report"] = _error(error)
    return fields


def _error(error: Exception) -> Fields:
    failure = describe(error)
    if failure.code == "internal":
        _log.error("an unexpected error", exc_info=error)
    return {"error": dataclasses.asdict(failure)}
