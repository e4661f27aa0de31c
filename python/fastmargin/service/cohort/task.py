"""The work on one slide of a cohort, which is the same here and on a cluster's worker."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import fastmargin as fm
from fastmargin.errors import InputError
from fastmargin.service.cohort.archive import folder_key
from fastmargin.service.inbox import Version, digest_of
from fastmargin.service.listing import Listed
from fastmargin.service.outcomes import Classified

_TIME_STEP_NS = 2 * 10**9  # the coarsest in which a file system or a share gives times


@dataclass(frozen=True)
class Task:
    index: int
    slide: Listed
    version: Version  # as it was listed
    options: dict[str, Any]  # of open_slide
    folder: Path | None  # claimed for its report
    is_kept: bool  # its result will be recorded for later runs

    def anywhere(self) -> "Task":
        """For a process with another working folder."""
        slide = dataclasses.replace(self.slide, path=self.slide.place)
        return dataclasses.replace(self, slide=slide, folder=self.folder and self.folder.absolute())


def open_classifier(model: "fm.Model", options: dict[str, Any], threads: int) -> "fm.Classifier":
    """On a worker, where Dask leaves torch a single thread by default."""
    if options.get("threads") is None:
        options = options | {"threads": threads}
    return fm.Classifier(model, **options)


def perform(classifier: "fm.Classifier", task: Task) -> tuple[Classified, str]:
    """The outcome, and the file's hash if the task is kept."""
    path = Path(task.slide.path)
    with fm.open_slide(task.slide.path, **task.options) as slide:
        assert slide.source_version is not None
        size, modified_ns = slide.source_version
        if size != task.version.size or abs(modified_ns - task.version.modified_ns) > _TIME_STEP_NS:
            raise changed(task.slide)
        done = Classified(path, classifier.classify(slide))
        try:
            digest = digest_of(path) if task.is_kept else ""
            if task.folder is not None:
                folder = fm.report.write_report(
                    done.result,
                    slide,
                    task.folder.parent,
                    name=task.slide.name,
                    identity=folder_key(task.slide)[1],
                    overwrite=True,
                )
                done = dataclasses.replace(done, folder=folder)
        except Exception as error:  # a report that fails does not take the verdict with it
            return dataclasses.replace(done, unsaved=error), ""
    return done, digest


def changed(slide: Listed) -> InputError:
    return InputError(f"{slide.path}: the file changed during the run, or differs on a worker")
