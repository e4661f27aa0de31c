"""Say whether each slide shows cancer."""

import argparse
import json
import sys

import fastmargin as fm
from fastmargin.cli import common


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("images", nargs="+", metavar="IMAGE")
    parser.add_argument("-m", "--model", metavar="FILE", help="a .fmm file from `fastmargin train`")
    parser.add_argument(
        "-o", "--output", metavar="DIR", help="write each slide's report and tables under DIR"
    )
    parser.add_argument(
        "--overwrite", action="store_true", help="replace a slide's earlier results"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object for each slide")
    common.add_channels_option(parser)
    parser.add_argument(
        "--pixel-size-um",
        type=float,
        metavar="UM",
        help="the pixel size, in place of the files' own",
    )
    parser.add_argument(
        "--weights",
        action="append",
        default=[],
        metavar="FILE",
        help="a local copy of one of the model's networks, so that it is not fetched; repeatable",
    )
    common.add_compute_options(parser)


def run(arguments: argparse.Namespace) -> int:
    from fastmargin.duv.model import as_model

    model = as_model(arguments.model)
    if arguments.weights:
        model = model.with_weights(*arguments.weights)
    failures = 0
    with fm.Classifier(model, **common.compute_options(arguments)) as classifier:
        for image in arguments.images:
            try:
                _classify(classifier, image, arguments)
            except (fm.FastMarginError, MemoryError) as error:
                common.complain(error, about=image)
                failures += 1
    if failures and len(arguments.images) > 1:
        print(f"fastmargin: {failures} of {len(arguments.images)} slides failed", file=sys.stderr)
    return 1 if failures else 0


def _classify(classifier: "fm.Classifier", image: str, arguments: argparse.Namespace) -> None:
    options = {"channels": arguments.channels, "pixel_size_um": arguments.pixel_size_um}
    with fm.open_slide(image, **options) as slide:
        result = classifier.classify(slide)
        # The verdict comes first: it does not wait for the report, nor is it lost with it.
        print(json.dumps(result.to_dict()) if arguments.json else fm.report.summarize(result))
        if arguments.output is not None:
            folder = fm.report.write_report(
                result, slide, arguments.output, overwrite=arguments.overwrite
            )
            common.announce("Report", folder / "report.html", aside=arguments.json)
