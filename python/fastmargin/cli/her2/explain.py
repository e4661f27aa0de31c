"""Show with Grad-CAM where a score comes from, layer by layer, and the nuclei that lie there."""

import argparse
import contextlib
import functools
from collections.abc import Callable, Iterator

import fastmargin as fm
from fastmargin.cli import common
from fastmargin.cli.her2 import score
from fastmargin.cli.her2.nuclei import detect
from fastmargin.her2.nuclei.settings import PUBLISHED, Detection
from fastmargin.her2.settings import Explaining


def add_arguments(parser: argparse.ArgumentParser) -> None:
    score.add_arguments(parser, needs_output=True)
    group = common.add_settings(parser, "explaining", Explaining)
    group.add_argument(
        "--layers", nargs="+", metavar="NAME", help="by timm's names (default: the paper's four)"
    )
    group.add_argument("--target", metavar="CLASS", help="what to explain (default: the score)")
    group.add_argument(
        "--at",
        type=common.number(int, 0),
        nargs=2,
        metavar=("ROW", "COL"),
        help="explain this tile, counting from 0",
    )
    group = common.add_settings(parser, "nuclei", Detection, just=["model_pixel_um"])
    group.add_argument(
        "--nuclei",
        nargs="?",
        const=PUBLISHED,
        metavar="MODEL",
        help="also find nuclei, with this model of `fastmargin her2 nuclei` or else %(const)s",
    )


def run(arguments: argparse.Namespace) -> int:
    model, computing = fm.her2.Model.of(arguments.model), common.computing(arguments)
    if arguments.nuclei is not None:
        detect.require_model(arguments.nuclei)

    @contextlib.contextmanager
    def opened() -> Iterator[Callable[..., object]]:
        with contextlib.ExitStack() as held:
            detector = None
            if arguments.nuclei is not None:
                options = computing | common.only(arguments, "model_pixel_um")
                detector = held.enter_context(fm.her2.NucleusDetector(arguments.nuclei, **options))
            options = common.only(arguments, "layers", "target", "tiles", "region_threshold")
            explainer = fm.her2.Explainer(model, nuclei=detector, **computing, **options)
            yield functools.partial(held.enter_context(explainer).explain, at=arguments.at)

    return score.each_image(arguments, opened, explained=True)
