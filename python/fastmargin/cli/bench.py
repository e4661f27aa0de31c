"""Time fastmargin on this machine, beside two PyTorch scripts that do the same work."""

import argparse
import contextlib
import re

from fastmargin.cli import common


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_input(
        parser, "slide", nargs="?", metavar="IMAGE", help="a slide; by default, one is generated"
    )
    parser.add_argument(
        "--size",
        type=_size,
        metavar="W[xH]",
        help="of the generated slide (default: 4800 on a CPU, 12000 on a GPU)",
    )
    parser.add_argument(
        "--tissue",
        type=_share,
        metavar="SHARE",
        help="of the generated slide, such as 0.1 or 10%% (default: 0.65)",
    )
    parser.add_argument(
        "--input",
        choices=("array", "file"),
        help="start from pixels in memory, or from the file; a generated one is a JPEG",
    )
    length = parser.add_mutually_exclusive_group()
    length.add_argument(
        "--rounds",
        type=common.number(int, 1),
        metavar="N",
        help="how many rounds each contender runs",
    )
    length.add_argument(
        "--seconds",
        type=common.number(float, 0),
        default=10,
        metavar="S",
        help="or as many rounds as fill this time, and at least 3 (default: %(default)g)",
    )
    parser.add_argument("--no-peers", action="store_true", help="time only fastmargin")
    common.add_json(parser)
    common.add_channels(parser)
    common.add_pixel_size(parser)
    common.add_classifier(parser, "; by default, one with random weights")


def run(arguments: argparse.Namespace) -> None:
    model = common.load_model(arguments) if arguments.model or arguments.weights else None
    from fastmargin.bench.comparison import compare
    from fastmargin.bench.table import as_table

    comparison = compare(
        arguments.slide,
        model,
        peers=not arguments.no_peers,
        on_step=lambda step: common.note(f"{step}..."),
        **common.keywords(arguments, "slide", "model", "weights", "no_peers"),
    )
    common.show(arguments, comparison, as_table)


def _size(text: str) -> tuple[int, int]:
    if not (found := re.fullmatch(r"(\d+)(?:[x×](\d+))?", text.lower())):
        raise argparse.ArgumentTypeError(f"{text!r} is no size like 4800 or 6221x3517")
    return int(found[2] or found[1]), int(found[1])


def _share(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 < (share := float(text[:-1]) / 100 if text.endswith("%") else float(text)) <= 1:
            return share
    raise argparse.ArgumentTypeError(f"{text!r} is no share above 0 and up to 1, like 0.1 or 10%")
