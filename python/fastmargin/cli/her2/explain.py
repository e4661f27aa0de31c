"""Show with Grad-CAM where a score comes from, layer by layer, and the nuclei that lie there."""

import argparse
import contextlib
import functools

import fastmargin as fm
from fastmargin.cli import common
from fastmargin.cli.her2 import score
from fastmargin.cli.settings import add_settings, given_settings
from fastmargin.her2.settings import Explaining


def add_arguments(parser: argparse.ArgumentParser) -> None:
    score.add_arguments(parser)
    parser.set_defaults(output="fastmargin-her2-explained")
    parser.add_argument(
        "--layers", nargs="+", metavar="NAME", help="timm's names; by default, the paper's four"
    )
    parser.add_argument("--target", metavar="CLASS", help="what to explain; by default, the score")
    parser.add_argument(
        "--at", type=int, nargs=2, metavar=("ROW", "COL"), help="explain this tile; from 0"
    )
    parser.add_argument(
        "--nuclei",
        nargs="?",
        const="2D_versatile_he",
        metavar="MODEL",
        help="also find nuclei, with this model of `fastmargin her2 nuclei` or else %(const)s",
    )
    parser.add_argument(
        "--model-pixel-um", type=float, metavar="UM", help="the pixel size that suits that model"
    )
    add_settings(parser, "explaining", Explaining)
    parser.epilog = "Without -o, reports go under fastmargin-her2-explained."


def run(arguments: argparse.Namespace) -> int:
    model, computing = fm.her2.Model.of(arguments.model), common.compute_options(arguments)
    with contextlib.ExitStack() as held:
        detector = None
        if arguments.nuclei is not None:
            options = computing | {"model_pixel_um": arguments.model_pixel_um}
            detector = held.enter_context(fm.her2.NucleusDetector(arguments.nuclei, **options))
        explainer = fm.her2.Explainer(
            model,
            layers=arguments.layers,
            target=arguments.target,
            nuclei=detector,
            **computing,
            **given_settings(arguments, Explaining),
        )
        work = functools.partial(held.enter_context(explainer).explain, at=arguments.at)
        return score.each_image(work, arguments, explained=True)
