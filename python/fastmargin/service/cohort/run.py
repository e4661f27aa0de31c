"""Classify thousands of slides, here or on a cluster, and take up a run that was cut short."""

import contextlib
import dataclasses
import functools
import itertools
import os
from collections.abc import Callable, Collection, Generator, Iterable, Iterator
from pathlib import Path
from typing import Any, TypeAlias

import fastmargin as fm
from fastmargin.duv.many import default_in_flight, in_order
from fastmargin.duv.model import Model
from fastmargin.errors import InputError, OutputError
from fastmargin.io.slides.channels import ChannelChoice
from fastmargin.io.slides.pixel_size import checked_pixel_size_um
from fastmargin.report.folders import release_folder
from fastmargin.service.cohort.archive import Archive
from fastmargin.service.cohort.progress import Progress
from fastmargin.service.cohort.summary import Row, Summary, row_of, summary_csv
from fastmargin.service.cohort.task import Task, changed, open_classifier, perform
from fastmargin.service.crashes import guarded
from fastmargin.service.inbox import Version
from fastmargin.service.listing import Listed, is_many, list_slides
from fastmargin.service.outcomes import Classified, Failed, Outcome

Source: TypeAlias = str | os.PathLike[str]
_Performed: TypeAlias = Generator[tuple[Task, tuple[Classified, str] | Exception], None, None]

_NEUTRAL = ("threads", "gpu_memory_mb")  # options that a later run may change


def classify_cohort(
    sources: Source | Iterable[Source],
    model: Source | Model | None = None,
    output: Source | None = None,
    *,
    reports: bool = True,
    overwrite: bool = False,
    scheduler: str | None = None,
    ignore: Collection[str] = (),
    channels: ChannelChoice | None = None,
    pixel_size_um: float | None = None,
    progress: bool = False,
    on_slide: Callable[[Outcome], object] | None = None,
    **compute: Any,
) -> Summary:
    """Classify every slide. One that fails is a row labelled "failed", and the rest go on.

    Args:
        sources: Image files, folders of them, and tables with a column `file`.
        output: Where the reports and summary.csv go. The same call again does only what is left.
        reports: Whether each slide gets a folder there, as from `write_report`.
        overwrite: Replace results that are of another file, model or options, or were edited.
        scheduler: The address of a Dask scheduler whose workers do the work.
        ignore: Patterns for names to pass over in folders, beside `inbox.IGNORED`.
        channels, pixel_size_um: As for `open_slide`.
        progress: Show the count and the time left on standard error.
        on_slide: Gets each slide's `Classified` or `Failed`, on the calling thread.
        compute: As for `Classifier`.
    """
    given = [sources] if isinstance(sources, str | os.PathLike) else sources
    named = [os.fsdecode(source) for source in given]
    model = Model.of(model)
    options = {
        "channels": channels,
        "pixel_size_um": None if pixel_size_um is None else checked_pixel_size_um(pixel_size_um),
    }
    slides = list_slides(named, [ignore] if isinstance(ignore, str) else ignore)
    archive = None
    if output is not None:
        recipe = _recipe(model, options, compute)
        archive = Archive(Path(output), recipe, reports=reports, overwrite=overwrite)

    run = _Run(slides, options, archive, on_slide)
    left = run.take_up()
    if left:
        tasks = run.tasks(left)
        if scheduler is None:
            performed = _here(tasks, model, compute, archive)
        else:
            files = [archive.token] if archive and reports else []
            files += [Path(slides[index].place) for index in left]
            performed = _on_cluster(scheduler, tasks, model, compute, files)
        run.complete(performed, progress=progress and len(left) > 1)

    rows, table = tuple(run.rows[index] for index in range(len(slides))), None
    if archive and (len(slides) > 1 or is_many(named[0]) or not reports):
        table = archive.write_summary(summary_csv(rows), named)
    return Summary(rows, run.reused, table)


def _recipe(model: Model, options: dict[str, Any], compute: dict[str, Any]) -> object:
    asked = {name: str(value) for name, value in compute.items() if name not in _NEUTRAL}
    asked = {name: value for name, value in asked.items() if value != "auto"}
    channels = None if options["channels"] is None else [str(c) for c in options["channels"]]
    return fm.__version__, model.fingerprint, channels, options["pixel_size_um"], asked


def _here(
    tasks: Iterator[Task], model: Model, compute: dict[str, Any], archive: Archive | None
) -> _Performed:
    def work(task: Task) -> tuple[Classified, str]:
        if archive is None:
            return perform(classifier, task)
        with guarded(archive.ledger, task.slide.place, task.options):
            return perform(classifier, task)

    with fm.Classifier(model, **compute) as classifier:
        tasks, again = itertools.tee(tasks)
        threads = default_in_flight(classifier.provenance.threads)
        outputs = in_order(work, tasks, threads)
        with contextlib.closing(outputs):
            for output in outputs:
                yield next(again), output


def _on_cluster(
    address: str, tasks: Iterator[Task], model: Model, compute: dict[str, Any], files: list[Path]
) -> _Performed:
    from fastmargin.duv.cluster import map_on_cluster

    build = functools.partial(open_classifier, model.packed(), compute)  # workers fetch nothing
    return map_on_cluster(address, build, perform, map(Task.anywhere, tasks), files=files)


class _Run:
    def __init__(
        self,
        slides: list[Listed],
        options: dict[str, Any],
        archive: Archive | None,
        on_slide: Callable[[Outcome], object] | None,
    ) -> None:
        self._slides, self._options, self._archive = slides, options, archive
        self._on_slide = on_slide or (lambda outcome: None)
        self._claimed: dict[int, Path] = {}
        self._progress: Progress | None = None
        self.rows: dict[int, Row] = {}
        self.reused = 0

    def take_up(self) -> list[int]:
        """Settle what needs no classifier: the missing, and the done. Gives the others."""
        outcome: Outcome | None
        for index, slide in enumerate(self._slides):
            try:
                version = _version(slide)
                outcome = self._archive.reuse(slide, version) if self._archive else None
            except (InputError, OutputError) as error:
                outcome = Failed(Path(slide.path), error)
            if outcome is not None:
                self.reused += isinstance(outcome, Classified)
                self._settle(index, outcome)
        return [index for index in range(len(self._slides)) if index not in self.rows]

    def tasks(self, indices: list[int]) -> Iterator[Task]:
        """Folders are claimed here, in order, so that no race decides which slide gets a name."""
        for index in indices:
            slide = self._slides[index]
            try:
                version = _version(slide)
                folder = self._archive.begin(slide, version) if self._archive else None
            except (InputError, OutputError) as error:
                self._settle(index, Failed(Path(slide.path), error))
                continue
            if folder is not None:
                self._claimed[index] = folder
            yield Task(index, slide, version, self._options, folder, self._archive is not None)

    def complete(self, performed: _Performed, *, progress: bool) -> None:
        if progress:
            self._progress = Progress(len(self.rows), len(self._slides))
        try:
            with contextlib.closing(performed):
                for task, output in performed:
                    self._settle(task.index, self._outcome(task, output))
        finally:
            if self._progress:
                self._progress.close()
            for folder in self._claimed.values():
                release_folder(folder)

    def _outcome(self, task: Task, output: tuple[Classified, str] | Exception) -> Outcome:
        slide = self._slides[task.index]
        path = Path(slide.path)
        if isinstance(output, Exception):
            if isinstance(output, InputError):  # it may name the file by its absolute path
                output.args = (str(output).replace(slide.place, slide.path, 1),)
            return Failed(path, output)
        done, digest = output
        done = dataclasses.replace(
            done, path=path, folder=done.folder and self._claimed[task.index]
        )
        try:
            if _version(slide) != task.version:
                raise changed(slide)
            if self._archive and not done.unsaved:
                self._archive.finish(slide, task.version, digest, done)
        except InputError as error:
            return Failed(path, error)
        except OutputError as error:
            return dataclasses.replace(done, unsaved=error)
        return done

    def _settle(self, index: int, outcome: Outcome) -> None:
        self.rows[index] = row_of(self._slides[index], outcome)
        if folder := self._claimed.pop(index, None):
            release_folder(folder)
        with self._progress.step() if self._progress else contextlib.nullcontext():
            self._on_slide(outcome)


def _version(slide: Listed) -> Version:
    if slide.problem:
        raise slide.problem
    try:
        return Version.of(Path(slide.path).stat())
    except OSError as error:
        cause = "no such file" if isinstance(error, FileNotFoundError) else error.strerror
        raise InputError(f"{slide.path}: {cause}") from error
