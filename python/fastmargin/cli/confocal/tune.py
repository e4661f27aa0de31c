"""Sweep the MSER settings, for the area fraction that best parts tumour from normal tissue."""

import argparse
import functools

import fastmargin as fm
from fastmargin.cli.confocal import options
from fastmargin.cli.settings import add_settings, given_settings
from fastmargin.confocal.settings import Settings

_UNUSED = ("min_nuclei", "min_wall_um2", "min_lumen_um2", "wall_brightness")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_table(parser, with_ducts=False)
    options.add_outputs(parser)
    parser.add_argument(
        "--sweep",
        type=_values,
        action="append",
        metavar="NAME=A,B,...",
        help="a setting and its values, such as delta=4,6,8; repeatable "
        "(default: ranges of delta, max_variation and min_diversity)",
    )
    add_settings(parser, "settings, held while another is swept", Settings, but=_UNUSED)


def run(arguments: argparse.Namespace) -> int:
    from fastmargin.confocal.tuning import DEFAULT_SWEEP
    from fastmargin.report.confocal import sentences, studies

    sweep: dict[str, list[float]] = {}
    for name, values in arguments.sweep or DEFAULT_SWEEP.items():
        sweep.setdefault(name, []).extend(values)
    work = functools.partial(
        fm.confocal.tune,
        arguments.table,
        sweep,
        progress=True,
        **options.reading(arguments),
        **given_settings(arguments, Settings),
    )
    return options.study(arguments, "tuning", work, sentences.tuning_lines, studies.write_tuning)


def _values(text: str) -> tuple[str, list[float]]:
    name, _, listed = text.partition("=")
    try:
        numbers = [float(each) for each in listed.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected NAME=A,B,..., not {text!r}") from None
    return name.strip().replace("-", "_"), [int(n) if n.is_integer() else n for n in numbers]
