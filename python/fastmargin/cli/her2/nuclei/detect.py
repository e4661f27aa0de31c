"""Count, measure and outline each image's nuclei."""

import argparse
import json
from typing import Any

from fastmargin.cli import common
from fastmargin.cli.batch import each_of, say
from fastmargin.cli.settings import add_settings, given_settings
from fastmargin.her2.nuclei.settings import PUBLISHED, Detection


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("images", nargs="+", metavar="IMAGE", help="an H&E tile or whole slide")
    parser.add_argument("-o", "--output", metavar="DIR", help="write reports and tables under DIR")
    parser.add_argument("--overwrite", action="store_true", help="replace earlier results")
    parser.add_argument("--json", action="store_true", help="print JSON, one object a line")
    common.add_slide_options(parser)
    add_detector_options(parser)


def run(arguments: argparse.Namespace) -> int:
    from fastmargin.her2.nuclei import NucleusDetector
    from fastmargin.io.slides import open_slide
    from fastmargin.report.her2 import nuclei as report
    from fastmargin.report.wording import printable

    output, overwrite = arguments.output, arguments.overwrite

    def work(image: str) -> None:
        with open_slide(image, **common.slide_options(arguments)) as slide:
            if output is not None:
                report.require_room(image, output, overwrite=overwrite)
            nuclei = detector.detect(slide)
            if arguments.json:
                say(json.dumps({"image": image, **nuclei.to_dict()}))
            else:
                say(f"{printable(image)}: {report.summarize_nuclei(nuclei)}")
            if output is not None:
                folder = report.write_nuclei_report(
                    nuclei, slide, output, overwrite=overwrite, threads=arguments.threads
                )
                common.announce("Report", folder / "report.html", aside=arguments.json)

    with NucleusDetector(arguments.model, **detector_options(arguments)) as detector:
        return each_of(arguments.images, work)


def add_detector_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-m",
        "--model",
        default=PUBLISHED,
        help=f"a .fmm file, or a stardist model's folder, zip or .h5 file; by default {PUBLISHED}, "
        "which is downloaded once",
    )
    add_settings(parser, "detecting", Detection)
    common.add_compute_options(parser)


def detector_options(arguments: argparse.Namespace) -> dict[str, Any]:
    return common.compute_options(arguments) | given_settings(arguments, Detection)
