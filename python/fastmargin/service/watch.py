"""Classify each file in a folder once, when it is completely written."""

import contextlib
import functools
import logging
import math
import os
import time
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from fastmargin.duv.classifier import Classifier
from fastmargin.duv.many import default_in_flight, in_order
from fastmargin.errors import InputError, OutputError
from fastmargin.io.slides import open_slide
from fastmargin.io.slides.channels import ChannelChoice
from fastmargin.io.slides.pixel_size import checked_pixel_size_um
from fastmargin.io.unfinished import has_unwritten_space, writers
from fastmargin.report.duv.files import write_report
from fastmargin.report.folders import write_folder
from fastmargin.report.wording import printable
from fastmargin.service.crashes import guarded
from fastmargin.service.failures import describe
from fastmargin.service.inbox import Inbox, Version, digest_of
from fastmargin.service.ledger import Ledger
from fastmargin.service.outcomes import Classified, Failed, Outcome

_log = logging.getLogger(__name__)

_POLL_S = 0.5
_UNWRITTEN_SETTLE_S = 120  # after which such a file is classified, though never as benign
_REST_PER_LOOK = 9  # so that looking takes at most a tenth of the time, however slow the share


@dataclass
class _File:
    """One version of one file."""

    name: str  # its path within the watched folder
    version: Version
    seen_s: float
    due_s: float  # when it is next tried; infinite if never
    tried: bool = False
    failure: str | None = None  # the last that was reported
    unwritten: bool = False  # it was found to have unwritten space
    held: bool = False  # it was found to be still being written

    @property
    def title(self) -> str:
        """With the time in it, an earlier specimen of the same name cannot pass for this one."""
        written = time.localtime(self.version.modified_ns // 10**9)
        return f"{Path(self.name).with_suffix('')} {time.strftime('%Y-%m-%d %H.%M.%S', written)}"


class Watcher:
    """The only watcher of `output`, until it is closed.

    Args:
        settle_s: How long a file must be unchanged before it is read.
        patience_s: How long after a failure a file is tried again. One that does not decode is
            reported only then, since its writer may have paused.
        ignore: Patterns for names of files and folders, beside `inbox.IGNORED`.
    """

    def __init__(
        self,
        classifier: Classifier,
        folder: str | os.PathLike[str],
        output: str | os.PathLike[str],
        *,
        settle_s: float = 2.0,
        patience_s: float = 10.0,
        ignore: Iterable[str] = (),
        channels: ChannelChoice | None = None,
        pixel_size_um: float | None = None,
    ) -> None:
        self._folder, self._output = (Path(os.path.realpath(path)) for path in (folder, output))
        if not os.path.isdir(self._folder):  # noqa: PTH112 (Path.is_dir raises)
            raise InputError(f"{folder}: no such folder")
        if self._folder == self._output:
            raise InputError("the results need a folder of their own, which may lie in this one")
        if not (0 <= settle_s < math.inf and 0 <= patience_s < math.inf):
            raise InputError("the settle time and the patience must be finite seconds, from 0")
        if pixel_size_um is not None:
            checked_pixel_size_um(pixel_size_um)
        self._classifier = classifier
        self._options: dict[str, Any] = {"channels": channels, "pixel_size_um": pixel_size_um}
        self._settle_s, self._patience_s = settle_s, patience_s
        self._inbox = Inbox(self._folder, self._output, ignore)
        self._files: dict[str, _File] = {}
        self._problems: set[str] = set()
        self._rest_s = _POLL_S
        self._ledger = Ledger(self._output / ".fastmargin-watch")
        self._lock = self._ledger.hold(f"{self._output}: another watcher is writing there")

    @property
    def idle(self) -> bool:
        """Every file at the last poll had a verdict or a reported failure."""
        return all(file.due_s == math.inf or file.failure for file in self._files.values())

    @property
    def complete(self) -> bool:
        """The last poll saw the whole folder, and every file in it had a verdict."""
        failed = any(file.failure for file in self._files.values())
        return self.idle and not failed and not self._problems

    def run(self, *, until_idle: bool = False) -> Iterator[Outcome]:
        while True:
            yield from self.poll()
            if until_idle and self.idle:
                return
            time.sleep(self._rest_s)

    def poll(self) -> Iterator[Outcome]:
        """Look once, and deal with the files that are due, the oldest first."""
        now_s = time.monotonic()
        self._look()
        due = [file for file in self._files.values() if file.due_s <= now_s]
        due.sort(key=lambda file: file.version.modified_ns)
        threads = default_in_flight(self._classifier.provenance.threads)
        # Asking costs a quarter of a small slide. A writer that comes later changes the version.
        classify = functools.partial(self._classify, writers() if due else ())
        with contextlib.closing(in_order(classify, due, threads)) as outputs:
            for file, output in zip(due, outputs, strict=True):
                if isinstance(output, Exception):  # whatever it is, the others are still served
                    yield from self._fail(file, output)
                elif output is not None:
                    yield from self._record(file, *output)

    def close(self) -> None:
        self._lock.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _look(self) -> None:
        start_s = time.monotonic()
        listing = self._inbox.look()
        now_s = time.monotonic()
        self._rest_s = max(_POLL_S, _REST_PER_LOOK * (now_s - start_s))
        for problem in sorted(set(listing.problems.values()) - self._problems):
            _log.warning("cannot look at %s", printable(problem))
        self._problems = set(listing.problems.values())

        known, self._files = self._files, {}
        for name, version in listing.files.items():
            file = known.get(name)
            if file is None or file.version != version:
                done = False
                with contextlib.suppress(OutputError):  # classifying asks again, and reports it
                    done = self._ledger.has("version", name, version)
                file = _File(name, version, now_s, math.inf if done else now_s + self._settle_s)
            self._files[name] = file
        for name in sorted(known.keys() - self._files.keys()):
            if known[name].due_s < math.inf:
                _log.warning("%s went away before it had a verdict", printable(name))

    def _classify(
        self, written: Container[Path], file: _File
    ) -> tuple[str, Classified | None] | None:
        """What specimen it is, and its verdict unless that was given before. None if it must wait.

        Several run at once.
        """
        path = self._folder / file.name
        # A writer on another machine cannot be seen, but the space that it has yet to fill can.
        # The answer is kept, because reading such space can hide it.
        file.unwritten = file.unwritten or has_unwritten_space(path)
        young = time.monotonic() < file.seen_s + _UNWRITTEN_SETTLE_S
        if path.resolve() in written or (young and file.unwritten):
            if not file.held:
                _log.warning("%s: waiting for its writer to finish", printable(str(path)))
            file.held = True
            return None
        if not self._is_current(file):
            return None
        with (
            guarded(self._ledger, str(path), self._options),
            open_slide(path, **self._options) as slide,  # before hashing: it may be no image
        ):
            specimen = f"{file.name} {file.version.modified_ns} {digest_of(path)}"
            if self._ledger.has("specimen", specimen):
                return specimen, None
            slide.has_unwritten_space |= file.unwritten
            result = self._classifier.classify(slide)
            if not self._is_current(file):
                return None
            # After a kill, the same identity finds the same folder and completes it.
            folder = write_report(
                result, slide, self._output, name=file.title, identity=specimen, overwrite=True
            )
        return specimen, Classified(path, result, folder)

    def _record(self, file: _File, specimen: str, done: Classified | None) -> Iterator[Outcome]:
        try:
            if done is not None:
                self._ledger.add("specimen", specimen)
                yield done
            self._ledger.add("version", file.name, file.version)
            file.due_s, file.failure = math.inf, None
        except OutputError as error:
            yield from self._fail(file, error)

    def _fail(self, file: _File, error: Exception) -> Iterator[Failed]:
        now_s, message = time.monotonic(), describe(error).message
        first_try, file.tried = not file.tried, True
        file.due_s = now_s + self._patience_s
        its_fault = _is_the_files_fault(error)
        if not self._is_current(file) or (its_fault and first_try):
            return
        is_news, file.failure = message != file.failure, message
        try:
            if self._ledger.has("failure", file.name, file.version, message):
                is_news = is_news and not its_fault
            else:
                self._note_failure(file, message)
            if its_fault:
                file.due_s = math.inf
        except OutputError as unwritten:
            if is_news:
                _log.warning("a failure could not be noted: %s", printable(str(unwritten)))
        if is_news:
            yield Failed(self._folder / file.name, error)

    def _note_failure(self, file: _File, message: str) -> None:
        note = (
            f"NO VERDICT for {printable(file.name)}\n{printable(message)}\n"
            "If a later try succeeds, its results get a folder of their own.\n"
        )
        name, identity = f"FAILED {file.title}", f"failure {file.name} {file.version}"
        write_folder(self._output, name, identity, {"error.txt": note.encode()}, overwrite=True)
        self._ledger.add("failure", file.name, file.version, message)

    def _is_current(self, file: _File) -> bool:
        try:
            return Version.of((self._folder / file.name).stat()) == file.version
        except OSError:
            return False


def _is_the_files_fault(error: BaseException) -> bool:
    """A reader raises InputError for a failing share or too little memory too, with that cause."""
    cause = error.__cause__
    while isinstance(cause, InputError):
        cause = cause.__cause__
    from_system = isinstance(cause, OSError) and cause.errno is not None
    return isinstance(error, InputError) and not from_system and not isinstance(cause, MemoryError)
