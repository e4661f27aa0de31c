"""Write a volume's attenuation coefficient as an OME-TIFF."""

import argparse
import json

from fastmargin.cli import common
from fastmargin.cli.oct import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("volume", metavar="VOLUME", help="an OCT volume, or a table of tiles")
    parser.add_argument(
        "-o", "--output", required=True, metavar="FILE", help="the .ome.tif to write"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace that file if it exists")
    parser.add_argument("--json", action="store_true", help="print what was used, as JSON")
    parser.add_argument("--threads", type=int, metavar="N", help="by default, all cores")
    options.add_fit_options(parser).add_argument(
        "--window-um",
        type=float,
        default=100.0,
        metavar="UM",
        help="the fixed fitting range, or the least adaptive one; 100 by default",
    )
    options.add_volume_options(parser)


def run(arguments: argparse.Namespace) -> int:
    from fastmargin.io.atomic import output_errors
    from fastmargin.io.volumes import open_volume
    from fastmargin.oct.export import write_attenuation

    with open_volume(
        arguments.volume, threads=arguments.threads, **options.volume_options(arguments)
    ) as volume:
        record = write_attenuation(
            volume,
            arguments.output,
            overwrite=arguments.overwrite,
            window_um=arguments.window_um,
            threads=arguments.threads,
            progress=True,
            **options.fit_options(arguments),
        )
    with output_errors("standard output"):
        if arguments.json:
            print(json.dumps(record))
        else:
            print(
                f"Tissue was found in {record['tissue_fraction']:.0%} of the A-scans, "
                f"and enough signal for a fit in {record['fitted_fraction']:.0%}."
            )
            if not record["calibrated"]:
                print("Not calibrated: the values include the system's focus and roll-off.")
        common.announce("Attenuation", arguments.output, aside=arguments.json)
    return 0
