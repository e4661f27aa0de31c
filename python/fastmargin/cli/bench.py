"""Time fastmargin on this machine, beside two PyTorch scripts that do the same work."""

import argparse
import json
import re
import sys

from fastmargin.cli import common


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("slide", nargs="?", metavar="IMAGE", help="by default, one is generated")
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
    length.add_argument("--rounds", type=int, metavar="N", help="how many each contender runs")
    length.add_argument(
        "--seconds",
        type=float,
        default=10,
        metavar="S",
        help="or as many rounds as fill this time, and at least 3 (default: %(default)g)",
    )
    parser.add_argument("--no-peers", action="store_true", help="time only fastmargin")
    parser.add_argument("--json", action="store_true", help="print one JSON object, not a table")
    common.add_slide_options(parser)
    common.add_classifier_options(parser)


def run(arguments: argparse.Namespace) -> int:
    from fastmargin.bench.comparison import compare
    from fastmargin.bench.table import as_table
    from fastmargin.duv.model import Model

    model = None
    if arguments.model or arguments.weights:
        model = Model.of(arguments.model).with_weights(*arguments.weights)
    comparison = compare(
        arguments.slide,
        model,
        size=arguments.size,
        tissue=arguments.tissue,
        input=arguments.input,
        rounds=arguments.rounds,
        seconds=arguments.seconds,
        peers=not arguments.no_peers,
        gpu_memory_mb=arguments.gpu_memory_mb,
        on_step=lambda step: print(f"{step}...", file=sys.stderr),
        **common.slide_options(arguments),
        **common.compute_options(arguments),
    )
    print(json.dumps(comparison.to_dict()) if arguments.json else as_table(comparison))
    return 0


def _size(text: str) -> tuple[int, int]:
    if not (found := re.fullmatch(r"(\d+)(?:[x×](\d+))?", text.lower())):
        raise argparse.ArgumentTypeError(f"{text!r} is no size like 4800 or 6221x3517")
    return int(found[2] or found[1]), int(found[1])


def _share(text: str) -> float:
    try:
        return float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is no share like 0.1 or 10%") from None
