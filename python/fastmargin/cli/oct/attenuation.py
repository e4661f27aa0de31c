"""Write a volume's attenuation coefficient as an OME-TIFF."""

import argparse

from fastmargin.cli import common
from fastmargin.cli.oct import options
from fastmargin.oct.tissue.settings import Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_input(parser, "volume", metavar="VOLUME", help=options.VOLUME)
    common.add_file_output(parser, ".ome.tif")
    options.add_reading(parser)
    group = common.add_settings(parser, "fitting", Settings, just=("method", "refractive_index"))
    group.add_argument(
        "--window-um",
        type=common.number(float, 0),
        metavar="UM",
        help="the fixed fitting range, or the least adaptive one (default: 100)",
    )
    common.add_threads(parser)


def run(arguments: argparse.Namespace) -> None:
    from fastmargin.oct.export import write_attenuation

    record = write_attenuation(
        arguments.volume,
        arguments.output,
        overwrite=arguments.overwrite,
        progress=True,
        **common.keywords(arguments, "volume"),
    )
    words = (
        f"Tissue was found in {record['tissue_fraction']:.0%} of the A-scans, "
        f"and enough signal for a fit in {record['fitted_fraction']:.0%}."
    )
    if not record["calibrated"]:
        words += "\nNot calibrated: the values include the system's focus and roll-off."
    common.show(arguments, record, words)
    common.announce(arguments, "Attenuation", arguments.output)
