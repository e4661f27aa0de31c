"""Write a volume's en face OCT image, on which to draw outlines for training."""

import argparse

import fastmargin as fm
from fastmargin.cli import common
from fastmargin.cli.oct import options
from fastmargin.cli.settings import add_settings, given_settings
from fastmargin.oct.tissue.settings import Settings

_UNUSED = ("inputs", "network", "input_px", "sub_image_mm", "method", "min_valid_fits")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("volume", metavar="VOLUME")
    parser.add_argument("-o", "--output", required=True, metavar="FILE", help="the .png to write")
    parser.add_argument("--overwrite", action="store_true", help="replace that file if it exists")
    options.add_noise_option(parser)
    options.add_volume_options(parser)
    add_settings(parser, "the slice", Settings, but=_UNUSED)


def run(arguments: argparse.Namespace) -> int:
    import numpy as np

    from fastmargin.io.atomic import atomic_write, require_writable
    from fastmargin.io.volumes import open_volume, require_distinct
    from fastmargin.report.oct import pictures

    settings = Settings(**given_settings(arguments, Settings))
    require_distinct(arguments.output, arguments.volume)
    require_writable(arguments.output, overwrite=arguments.overwrite)
    with open_volume(arguments.volume, **options.volume_options(arguments)) as volume:
        images = fm.oct.en_face(
            volume,
            (settings.depth_um,),
            thickness_um=settings.thickness_um,
            refractive_index=settings.refractive_index,
            method="fixed",  # the quickest, since the attenuation is not used
            noise_db=arguments.noise_db,
        )
    (image,) = images.oct_db
    if not np.isfinite(image).any():
        raise fm.InputError(
            f"{arguments.volume}: no tissue was found {settings.depth_um:g} um below a surface; "
            "check the volume's scale and axes"
        )
    picture = pictures.coloured(image, pictures.display_range(image), pictures.OCT_COLOURS)
    with atomic_write(arguments.output) as file:
        picture.convert("L").save(file, "PNG")
    common.announce("En face image", arguments.output)
    return 0
