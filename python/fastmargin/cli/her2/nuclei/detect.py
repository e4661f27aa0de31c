"""Count, measure and outline each image's nuclei."""

import argparse

import fastmargin as fm
from fastmargin.cli import common
from fastmargin.her2.nuclei.settings import PUBLISHED, Detection


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_images(parser, "an H&E tile or whole slide")
    common.add_report_output(parser)
    common.add_channels(parser)
    add_detector(parser)


def run(arguments: argparse.Namespace) -> int:
    from fastmargin.io.slides import open_slide
    from fastmargin.report.wording import printable

    reading = common.reading(arguments)

    def require_room(image: str, directory: str, *, overwrite: bool) -> None:
        from fastmargin.report.her2 import nuclei as report

        report.require_room(image, directory, overwrite=overwrite)

    def work(detector: "fm.her2.NucleusDetector", image: str) -> None:
        from fastmargin.report.her2 import nuclei as report

        with open_slide(image, **reading) as slide:
            nuclei = detector.detect(slide)
            common.deliver(
                arguments,
                {"image": image, **nuclei.to_dict()},
                lambda _: f"{printable(image)}: {report.summarize_nuclei(nuclei)}",
                lambda _, directory, overwrite: report.write_nuclei_report(
                    nuclei, slide, directory, overwrite=overwrite, threads=arguments.threads
                ),
            )

    return common.each_input(
        arguments,
        common.listed_images(arguments),
        "images",
        require_room,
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
