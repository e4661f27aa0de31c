"""Score H&E images or whole slides, tile by tile."""

import argparse
import json
from collections.abc import Callable

import fastmargin as fm
from fastmargin.cli import common
from fastmargin.cli.batch import each_of, say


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
    from fastmargin.report.her2 import slide, wording

    folder, overwrite = arguments.output, arguments.overwrite

    def one(image: str) -> None:
        if folder is not None:
            slide.require_room(image, folder, explained=explained, overwrite=overwrite)
        found = work(image, progress=True, **common.slide_options(arguments))
        say(json.dumps(found.to_dict()) if arguments.json else wording.summarize(found))
        if folder is not None:
            page = slide.write_report(found, folder, overwrite=overwrite) / "report.html"
            common.announce("Report", page, aside=arguments.json)

    return each_of(arguments.images, one)
