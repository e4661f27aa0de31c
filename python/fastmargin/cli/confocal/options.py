"""What the confocal commands share."""

import argparse
import json
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import fastmargin as fm
from fastmargin.cli import common
from fastmargin.cli.batch import each_of, say

if TYPE_CHECKING:
    from fastmargin.confocal import Evaluation, Measurement, Result, Tuning

Study = TypeVar("Study", "Evaluation", "Tuning")

_WORDS = "auto (the default) searches for ducts, none says that there are none, skip ignores them"


def add_reading(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--channel", metavar="C", help="the nuclear stain's name, or number from 0")
    parser.add_argument(
        "--pixel-size-um", type=float, metavar="UM", help="in place of the files' own"
    )
    parser.add_argument(
        "--white-level", type=int, metavar="N", help="full scale of 16-bit images, such as 4095"
    )
    parser.add_argument("--threads", type=int, metavar="N", help="by default, all cores")


def reading(arguments: argparse.Namespace) -> dict[str, Any]:
    from fastmargin.confocal._imaging import cv2
    from fastmargin.confocal.image import thread_count

    cv2.setNumThreads(thread_count(arguments.threads))  # the library leaves a host's pool alone
    keys = ("channel", "pixel_size_um", "white_level", "threads")
    return {key: getattr(arguments, key) for key in keys}


def add_outputs(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", metavar="DIR", help="write reports and tables under DIR")
    parser.add_argument("--overwrite", action="store_true", help="replace earlier results")
    parser.add_argument("--json", action="store_true", help="print JSON, one object a line")


def add_images(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("images", nargs="+", metavar="IMAGE", help="a site or a whole mosaic")
    add_outputs(parser)
    parser.add_argument(
        "--ducts",
        default="auto",
        metavar="HOW",
        help=f"{_WORDS}; or a file of outlines; or a folder with NAME.geojson for each image",
    )
    parser.add_argument(
        "--duct-threshold", type=int, metavar="N", help="grey level of walls; by default, automatic"
    )
    add_reading(parser)


def add_table(parser: argparse.ArgumentParser, *, with_ducts: bool = True) -> None:
    parser.add_argument(
        "table",
        metavar="SITES.csv",
        help="columns file and label; optionally patient, diagnosis, ducts, duct_threshold and "
        "pixel_size_um",
    )
    if with_ducts:
        parser.add_argument(
            "--ducts", default="auto", metavar="HOW", help=f"for rows that do not say: {_WORDS}"
        )
    add_reading(parser)


def each_image(arguments: argparse.Namespace, work: Callable[..., "Result | Measurement"]) -> int:
    """One image's failure does not stop the others."""
    from fastmargin.report.confocal import files, summarize

    options = reading(arguments) | {"duct_threshold": arguments.duct_threshold}
    output, overwrite = arguments.output, arguments.overwrite
    ducts = dict(zip(arguments.images, _ducts_of_each(arguments), strict=True))

    def one(image: str) -> None:
        if output is not None:
            files.require_room(image, output, overwrite=overwrite)
        result = work(image, ducts=ducts[image], **options)
        say(json.dumps(result.to_dict()) if arguments.json else summarize(result))
        if output is not None:
            folder = files.write_report(result, output, overwrite=overwrite)
            common.announce("Report", folder / "report.html", aside=arguments.json)

    return each_of(arguments.images, one)


def study(
    arguments: argparse.Namespace,
    name: str,
    work: Callable[[], Study],
    lines_of: Callable[[Study], list[str]],
    write: Callable[..., Path],
) -> int:
    """Work through a table, print what was found, and write its files."""
    from fastmargin.report.confocal.studies import require_room

    output, overwrite = arguments.output, arguments.overwrite
    if output is not None:
        require_room(arguments.table, name, output, overwrite=overwrite)
    found = work()
    say(*([json.dumps(found.to_dict())] if arguments.json else lines_of(found)))
    if output is not None:
        folder = write(found, output, overwrite=overwrite)
        common.announce("Report", folder / "report.html", aside=arguments.json)
    return 0


def _ducts_of_each(arguments: argparse.Namespace) -> list[str | Path]:
    """No image may be judged by another's outlines."""
    from fastmargin.confocal.outlines import WORDS

    if arguments.ducts in WORDS:
        return [arguments.ducts] * len(arguments.images)
    if not (given := Path(arguments.ducts)).exists():
        raise fm.InputError(f"--ducts {given}: it is no file or folder, nor {', '.join(WORDS)}")
    paths: list[str | Path] = [
        given / f"{Path(image).stem}.geojson" if given.is_dir() else given
        for image in arguments.images
    ]
    if len(set(paths)) < len(paths):
        raise fm.InputError(
            "two images would share one file of outlines; give --ducts a folder with NAME.geojson "
            "for each, and the images different names"
        )
    return paths
