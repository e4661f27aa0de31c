"""Train a model on a table of labelled slides."""

import argparse
import dataclasses

import fastmargin as fm
from fastmargin.cli import common
from fastmargin.duv.settings import Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "table", metavar="LABELS.csv", help="columns file, label (benign or malignant) and patient"
    )
    parser.add_argument("-o", "--output", required=True, metavar="FILE", help="the .fmm to write")
    parser.add_argument("--overwrite", action="store_true", help="replace that file if it exists")
    common.add_channels_option(parser)
    for network in ("feature", "importance"):
        parser.add_argument(
            f"--{network}-weights",
            metavar="FILE",
            help=f"a safetensors file for the {network} network, which the model then carries",
        )
    group = parser.add_argument_group("settings, stored in the model")
    for setting in dataclasses.fields(Settings):
        kind, meaning = setting.metadata["kind"], setting.metadata["help"]
        group.add_argument(
            "--" + setting.name.replace("_", "-"),
            type=kind,
            default=setting.default,
            metavar="NAME" if kind is str else "N",
            help=meaning if setting.default is None else f"{meaning} (default: %(default)s)",
        )
    common.add_compute_options(parser)


def run(arguments: argparse.Namespace) -> int:
    from fastmargin.io.atomic import require_writable

    require_writable(arguments.output, overwrite=arguments.overwrite)
    model = fm.duv.train(
        arguments.table,
        feature_weights=arguments.feature_weights,
        importance_weights=arguments.importance_weights,
        channels=arguments.channels,
        progress=True,
        **common.compute_options(arguments),
        **{s.name: getattr(arguments, s.name) for s in dataclasses.fields(Settings)},
    )
    model.save(arguments.output)
    describe(model, arguments.output)
    return 0


def describe(model: "fm.Model", path: object) -> None:
    parts = []
    for label in ("benign", "malignant"):
        patches = [slide.patches for slide in model.training.slides if slide.label == label]
        parts.append(f"{len(patches)} {label} ({sum(patches)} patches)")
    kind = "synthetic slides" if model.training.synthetic else "slides"
    print(f"Trained on {kind}: {', '.join(parts)}.")
    common.announce("Model", path)
