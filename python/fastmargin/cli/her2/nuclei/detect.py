"""Count, measure and outline each image's nuclei."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

import fastmargin as fm
from fastmargin.cli import common
from fastmargin.her2.nuclei.settings import PUBLISHED, Detection

if TYPE_CHECKING:
    from fastmargin.her2.nuclei import Nuclei

COLUMNS = "mask (an image that numbers each nucleus) and, if known, patient"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_images(parser, "an H&E tile or whole slide")
    common.add_report_output(parser)
    common.add_channels(parser)
    add_detector(parser)


def run(arguments: argparse.Namespace) -> int:
    from fastmargin.io.slides import open_slide
    from fastmargin.report.her2 import nuclei as report

    reading = common.reading(arguments)

    def work(detector: "fm.her2.NucleusDetector", image: str) -> None:
        with open_slide(image, **reading) as slide:

            def write(found: "Nuclei", directory: Path, *, overwrite: bool) -> Path:
                return report.write_report(found, slide, directory, overwrite=overwrite)

            common.deliver(arguments, detector.detect(slide), report.summarize, write)

    return common.each_input(
        arguments,
        common.listed_images(arguments),
        "images",
        report.require_room,
        lambda: fm.her2.NucleusDetector(**common.keywords(arguments, *reading)),
        work,
    )


def add_detector(parser: argparse.ArgumentParser) -> None:
    common.add_pixel_size(parser)
    others = f", or a stardist model's folder, zip or .h5 file (default: {PUBLISHED}, fetched once)"
    common.add_model(parser, "her2 nuclei", others)
    common.add_check(parser, lambda arguments: require_model(arguments.model))
    common.add_settings(parser, "detecting", Detection)
    common.add_computing(parser)


def require_model(source: str | None) -> None:
    if source is not None and source != PUBLISHED:
        common.require_input(source)
