"""Score H&E images or whole slides, tile by tile."""

import argparse
import json
import sys
from collections.abc import Callable

import fastmargin as fm
from fastmargin.cli import common


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("images", nargs="+", metavar="IMAGE")
    parser.add_argument(
        "-m", "--model", metavar="FILE", help="a .fmm file from `fastmargin her2 train`"
    )
    parser.add_argument("-o", "--output", metavar="DIR", help="write each image's report under DIR")
    parser.add_argument("--overwrite", action="store_true", help="replace earlier reports")
    parser.add_argument("--json", action="store_true", help="print one JSON object for each image")
    common.add_slide_options(parser)
    common.add_compute_options(parser)


def run(arguments: argparse.Namespace) -> int:
    with fm.her2.Scorer(arguments.model, **common.compute_options(arguments)) as scorer:
        return each_image(scorer.score, arguments, explained=False)


def each_image(
    work: Callable[..., "fm.her2.Result | fm.her2.Explanation"],
    arguments: argparse.Namespace,
    *,
    explained: bool,
) -> int:
    """The exit status. One image's failure does not stop the rest."""
    from fastmargin.io.atomic import output_errors
    from fastmargin.report.her2 import slide, wording

    folder, overwrite, failures = arguments.output, arguments.overwrite, 0
    for image in arguments.images:
        try:
            if folder is not None:
                slide.require_room(image, folder, explained=explained, overwrite=overwrite)
            found = work(image, progress=True, **common.slide_options(arguments))
            with output_errors("standard output"):
                print(json.dumps(found.to_dict()) if arguments.json else wording.summarize(found))
            if folder is not None:
                page = slide.write_report(found, folder, overwrite=overwrite) / "report.html"
                common.announce("Report", page, aside=arguments.json)
        except (fm.FastMarginError, MemoryError) as error:
            common.complain(error, about=image)
            failures += 1
    if failures and len(arguments.images) > 1:
        print(f"fastmargin: {failures} of {len(arguments.images)} images failed", file=sys.stderr)
    return 1 if failures else 0
