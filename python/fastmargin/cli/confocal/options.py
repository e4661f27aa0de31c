"""What the confocal commands share."""

import argparse
import contextlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import fastmargin as fm
from fastmargin.cli import common
from fastmargin.errors import InputError

COLUMNS = "label and, if known, patient, diagnosis, ducts, duct_threshold and pixel_size_um"
_WORDS = "auto searches for ducts, none says that there are none, skip ignores them"


def _add_reading(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--channels",
        metavar="C",
        help="the one channel of the nuclear stain, by name or number from 0",
    )
    common.add_pixel_size(parser)
    parser.add_argument(
        "--white-level",
        type=common.number(int, 255, 65535),
        metavar="N",
        help="16-bit value that counts as white, such as 4095",
    )
    common.add_threads(parser)


def limit_threads(arguments: argparse.Namespace) -> None:
    from fastmargin.confocal._imaging import cv2
    from fastmargin.confocal.image import thread_count

    cv2.setNumThreads(thread_count(arguments.threads))  # the library leaves a host's pool alone


def add_study(parser: argparse.ArgumentParser, *, ducts: bool = True) -> None:
    if ducts:
        parser.add_argument(
            "--ducts",
            choices=("auto", "none", "skip"),
            help=f"for rows that do not say: {_WORDS} (default: auto)",
        )
    _add_reading(parser)


def add_images(parser: argparse.ArgumentParser) -> None:
    common.add_images(parser, "a site or a whole mosaic")
    common.add_report_output(parser)
    parser.add_argument(
        "--ducts",
        default="auto",
        metavar="HOW",
        help=f"{_WORDS}; or a file of outlines; or a folder with NAME.geojson for each image "
        "(default: auto)",
    )
    parser.add_argument(
        "--duct-threshold",
        type=common.number(int, 0, 255),
        metavar="N",
        help="grey level of the ducts' walls; by default it is found",
    )
    _add_reading(parser)


def each_image(arguments: argparse.Namespace, judge: Callable[..., object], **more: Any) -> int:
    report = fm.report.confocal
    limit_threads(arguments)
    images, options = common.listed_images(arguments), common.keywords(arguments) | more
    ducts = _ducts_of_each(arguments.ducts, [each for each in images if isinstance(each, str)])

    def work(_: None, image: str) -> None:
        result = judge(image, **options | {"ducts": ducts[image]})
        common.deliver(arguments, result, report.summarize, report.write_report)

    return common.each_input(
        arguments, images, "images", report.require_room, contextlib.nullcontext, work
    )


def _ducts_of_each(ducts: str, images: list[str]) -> dict[str, str | Path]:
    """No image may be judged by another's outlines."""
    from fastmargin.confocal.outlines import WORDS

    if ducts in WORDS:
        return dict.fromkeys(images, ducts)
    if not ducts or not os.path.exists(given := Path(ducts)):  # noqa: PTH110 (it never raises)
        raise InputError(f"--ducts {ducts}: it is no file or folder, nor {', '.join(WORDS)}")
    paths: dict[str, str | Path] = {
        image: given / f"{Path(image).stem}.geojson" if given.is_dir() else given
        for image in images
    }
    if len(set(paths.values())) < len(paths):
        raise InputError(
            "two images would share one file of outlines; give --ducts a folder with NAME.geojson "
            "for each, and the images different names"
        )
    return paths
