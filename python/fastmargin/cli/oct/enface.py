"""Write a volume's en face OCT image, on which to draw outlines for training."""

import argparse

import fastmargin as fm
from fastmargin.cli import common
from fastmargin.cli.oct import options
from fastmargin.errors import InputError, OutputError
from fastmargin.oct.tissue.settings import Settings

_SLICE = ("depth_um", "thickness_um", "refractive_index")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_input(parser, "volume", metavar="VOLUME", help=options.VOLUME)
    common.add_file_output(parser, ".png")
    options.add_reading(parser, calibration=False)
    common.add_settings(parser, "the slice", Settings, just=_SLICE)
    common.add_threads(parser)


def run(arguments: argparse.Namespace) -> None:
    import numpy as np

    from fastmargin.io.atomic import atomic_write
    from fastmargin.io.volumes import require_distinct

    if arguments.output.suffix.lower() != ".png":
        raise OutputError(f"{arguments.output}: the image is written as PNG; name it .png")
    require_distinct(arguments.output, arguments.volume)
    depth_um = Settings(**common.only(arguments, *_SLICE)).depth_um
    (image,) = fm.oct.en_face(
        arguments.volume,
        (depth_um,),
        method="fixed",  # the quickest, since the attenuation is not used
        **common.keywords(arguments, "volume", "depth_um"),
    ).oct_db
    if not (share := float(np.isfinite(image).mean())):
        raise InputError(
            f"{arguments.volume}: no tissue was found {depth_um:g} um below a surface; "
            "check the volume's scale and axes"
        )
    with atomic_write(arguments.output) as file:
        fm.report.oct.en_face_picture(image).save(file, "PNG")
    record = {"source": arguments.volume, "depth_um": depth_um, "tissue_fraction": share}
    words = f"Tissue was found in {share:.0%} of the A-scans, {depth_um:g} um below the surface."
    common.show(arguments, record, words)
    common.announce(arguments, "En face image", arguments.output)
