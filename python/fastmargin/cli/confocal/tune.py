"""Sweep the MSER settings, for the area fraction that best parts tumour from normal tissue."""

import argparse

import fastmargin as fm
from fastmargin.cli import common
from fastmargin.cli.confocal import options
from fastmargin.confocal.settings import Settings

_UNUSED = ("min_nuclei", "min_wall_um2", "min_lumen_um2", "wall_brightness")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_table(parser, options.COLUMNS)
    common.add_study_output(parser, "tuning")
    parser.add_argument(
        "--sweep",
        type=_values,
        action="append",
        metavar="NAME=A,B,...",
        help="a setting and its values, such as delta=4,6,8; repeatable "
        "(default: ranges of delta, max_variation and min_diversity)",
    )
    options.add_study(parser, ducts=False)
    common.add_settings(parser, "settings, held while another is swept", Settings, but=_UNUSED)


def run(arguments: argparse.Namespace) -> None:
    from fastmargin.confocal.tuning import DEFAULT_SWEEP

    sweep: dict[str, list[float]] = {}
    for name, values in arguments.sweep or DEFAULT_SWEEP.items():
        sweep.setdefault(name, []).extend(values)
    options.limit_threads(arguments)
    report = fm.report.confocal
    summarize, write = report.summarize_tuning, report.write_tuning
    common.study(arguments, fm.confocal.tune, summarize, write, sweep=sweep)


def _values(text: str) -> tuple[str, list[float]]:
    name, _, listed = text.partition("=")
    try:
        numbers = [float(each) for each in listed.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected NAME=A,B,..., not {text!r}") from None
    return name.strip().replace("-", "_"), [int(n) if n.is_integer() else n for n in numbers]
