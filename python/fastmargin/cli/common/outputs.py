"""Where results go. Each place is checked before the work, and nothing is replaced unasked."""

import argparse
import contextlib
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from fastmargin.cli.common.options import add_json
from fastmargin.cli.common.parsing import add_check, keywords, only
from fastmargin.cli.common.printing import announce, show
from fastmargin.errors import OutputError

if TYPE_CHECKING:
    from fastmargin.io.stored_model import StoredModel

Model = TypeVar("Model", bound="StoredModel")


def add_output(parser: argparse.ArgumentParser, metavar: str, meaning: str, **more: Any) -> None:
    parser.add_argument("-o", "--output", type=_path, metavar=metavar, help=meaning, **more)


def _add_results(parser: argparse.ArgumentParser, metavar: str, meaning: str, **more: Any) -> None:
    add_output(parser, metavar, meaning, **more)
    parser.add_argument("--overwrite", action="store_true", help="replace earlier results")
    add_json(parser)


def _path(text: str) -> Path:
    if not text:  # as from a shell variable that was never set
        raise argparse.ArgumentTypeError("must not be empty")
    return Path(text)


def add_file_output(parser: argparse.ArgumentParser, suffix: str) -> None:
    _add_results(parser, "FILE", f"the {suffix} file to write", required=True)

    def check(arguments: argparse.Namespace) -> None:
        from fastmargin.io.atomic import require_writable

        inputs = only(arguments, "table", "calibration", "feature_weights", "importance_weights")
        if os.path.realpath(arguments.output) in map(os.path.realpath, inputs.values()):
            raise OutputError(f"{arguments.output} is also an input; choose another name")
        require_writable(arguments.output, overwrite=arguments.overwrite)

    add_check(parser, check)


def add_model_output(parser: argparse.ArgumentParser, *, resumes: bool = False) -> None:
    add_file_output(parser, ".fmm")
    parser.set_defaults(resumes=resumes)
    if resumes:
        parser.epilog = "If it is stopped, the same command resumes from FILE.checkpoints."


def add_report_output(parser: argparse.ArgumentParser, *, required: bool = False) -> None:
    _add_results(parser, "DIR", "write each report in its own folder under DIR", required=required)
    add_check(parser, require_folder)


def require_folder(arguments: argparse.Namespace) -> None:
    """That files can be written in the output folder, if there is to be one."""
    from fastmargin.io.file_sets import require_all_writable

    if arguments.output is not None:
        require_all_writable(arguments.output, ["report.html"], overwrite=True)


def add_study_output(
    parser: argparse.ArgumentParser, study: str = "evaluation", *, resumes: bool = False
) -> None:
    _add_results(parser, "DIR", f"write {study}.html, .json and .csv in DIR")
    parser.set_defaults(resumes=resumes)
    if resumes:
        parser.epilog = "If it is stopped, the same command resumes from DIR/checkpoints, given -o."

    def check(arguments: argparse.Namespace) -> None:
        from fastmargin.report.folders import require_study_room

        if arguments.output is not None:
            require_study_room(arguments.output, overwrite=arguments.overwrite, study=study)

    add_check(parser, check)


def add_demo(parser: argparse.ArgumentParser, name: str, files: str = "files") -> None:
    meaning = f"where its {files} go, all named synthetic* (default: %(default)s)"
    _add_results(parser, "DIR", meaning, default=name)

    def check(arguments: argparse.Namespace) -> None:
        from fastmargin.io.file_sets import require_all_writable

        patterns = "synthetic*.fmm", "synthetic*/*.html"
        earlier = [path for pattern in patterns for path in arguments.output.glob(pattern)]
        names = [os.fspath(path.relative_to(arguments.output)) for path in earlier]
        names = names or ["synthetic.fmm"]
        require_all_writable(arguments.output, names, overwrite=arguments.overwrite)

    add_check(parser, check)


def train(
    arguments: argparse.Namespace,
    fit: Callable[..., Model],
    summarize: Callable[[Model], str],
    **options: Any,
) -> None:
    """Train on the table, save the model, and describe it."""
    with _checkpoints(arguments, f"{arguments.output}.checkpoints") as resuming:
        model = fit(arguments.table, progress=True, **keywords(arguments) | resuming | options)
        model.save(arguments.output)
    show_model(arguments, model, arguments.output, summarize)


def study(
    arguments: argparse.Namespace,
    work: Callable[..., Any],
    summarize: Callable[[Any], str],
    write: Callable[..., Path],
    **options: Any,
) -> None:
    """Work through the table, print what was found, and write its files."""
    with _checkpoints(arguments, arguments.output and arguments.output / "checkpoints") as resuming:
        found = work(arguments.table, progress=True, **keywords(arguments) | resuming | options)
        deliver(arguments, found, summarize, write)


@contextlib.contextmanager
def _checkpoints(arguments: argparse.Namespace, folder: str | None) -> Iterator[dict[str, Any]]:
    """They are discarded only once the block has made their result safe."""
    if folder is None or not arguments.resumes:
        yield {}
        return
    from fastmargin.learning.checkpoints import discard

    yield {"checkpoints": folder}
    discard(folder)


def show_model(
    arguments: argparse.Namespace, model: Model, path: Path, summarize: Callable[[Model], str]
) -> None:
    from fastmargin.io.plain import SCHEMA_VERSION, plain

    record = {"schema_version": SCHEMA_VERSION, "output": str(path), "kind": model.KIND}
    if arguments.json:
        record["fingerprint"] = model.fingerprint
        record["training"] = plain(getattr(model, "training", None))
    show(arguments, record, lambda _: summarize(model))
    announce(arguments, "Model", path)


def deliver(
    arguments: argparse.Namespace,
    found: Any,
    summarize: Callable[[Any], str],
    write: Callable[..., Path],
    subfolder: str = "",
) -> None:
    """Print a result, and write its files. It does not wait for them, nor is either lost alone."""
    try:
        show(arguments, found, summarize)
    finally:
        if arguments.output is not None:
            page = write(found, arguments.output / subfolder, overwrite=arguments.overwrite)
    if arguments.output is not None:
        announce(arguments, "Report", page / "report.html" if page.is_dir() else page)
