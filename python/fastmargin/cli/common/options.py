"""The options that say what to read, and how to compute."""

import argparse
import dataclasses
import os
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

import fastmargin as fm
from fastmargin.cli.common.parsing import add_check, number, only

# Those of engines.plan and learning.placement, which import torch.
ENGINES = ("auto", "torch", "onednn", "cudnn", "tensorrt")
PRECISIONS = ("auto", "fp32", "bf16", "fp16", "int8", "fp8")
TRAINING_PRECISIONS = ("auto", "fp32", "bf16")
MAX_THREADS = 1024


def add_input(parser: argparse._ActionsContainer, name: str, **details: Any) -> None:
    """An argument that names files or folders, each of which must be there."""
    dest = parser.add_argument(name, **details).dest

    def check(arguments: argparse.Namespace) -> None:
        given = getattr(arguments, dest)
        for path in [given] if isinstance(given, str) else given or ():
            require_input(path)

    add_check(parser, check)


def require_input(path: str) -> None:
    from fastmargin.io.failures import naming_the_file, version_of

    if not os.path.isdir(path):  # noqa: PTH112 (unlike Path.is_dir, it never raises)
        with naming_the_file(path):
            version_of(Path(path))


def add_table(parser: argparse.ArgumentParser, columns: str) -> None:
    meaning = f"a CSV or xlsx table with the columns file, {columns}"
    parser.add_argument("table", metavar="TABLE", help=meaning)

    def check(arguments: argparse.Namespace) -> None:
        from fastmargin.io.tables import read_table

        if not os.path.isdir(arguments.table):  # noqa: PTH112
            read_table(arguments.table, ["file"])

    add_check(parser, check)


def add_model(parser: argparse.ArgumentParser, pipeline: str = "", more: str = "") -> None:
    """`more` says what stands in for it. With none, the library says how to get one."""
    parser.set_defaults(needs_model=not more)
    command = " ".join(["fastmargin", *pipeline.split(), "train"])
    parser.add_argument("-m", "--model", metavar="FILE", help=f"a .fmm file from `{command}`{more}")


def add_weights(parser: argparse.ArgumentParser, *, of_model: bool = False) -> None:
    if of_model:
        meaning = "a local copy of one of the model's networks, so that none is fetched; repeatable"
        add_input(parser, "--weights", action="append", default=[], metavar="FILE", help=meaning)
    else:
        meaning = "a safetensors file to start from, so that none is fetched"
        add_input(parser, "--weights", metavar="FILE", help=meaning)


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--json", action="store_true", help="print each result as a line of JSON, and nothing else"
    )


def add_ignore(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--ignore",
        action="append",
        default=[],
        metavar="PATTERN",
        help="names to pass over in a folder, such as '*_label.jpg'; repeatable",
    )


def add_channels(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--channels",
        type=_colours,
        metavar="R,G,B",
        help="the channels to use as red, green and blue, by name or number from 0, or none",
    )


def _colours(text: str) -> list[str]:
    if len(names := [name.strip() for name in text.split(",")]) != 3:
        raise argparse.ArgumentTypeError(f"must be three, such as 0,1,2, not {text!r}")
    return names


def add_pixel_size(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--pixel-size-um",
        type=number(float, 0.01, 1000),
        metavar="UM",
        help="the pixel size, in place of the files' own",
    )


def reading(arguments: argparse.Namespace) -> dict[str, Any]:
    """For `open_slide`."""
    return only(arguments, "channels", "pixel_size_um")


def add_folds(parser: argparse._ActionsContainer, default: str) -> None:
    parser.add_argument(
        "--folds",
        type=number(int, 2),
        metavar="N",
        help=f"cross-validation folds; each patient stays in one (default: {default})",
    )


def add_seed(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--seed",
        type=number(int, 0, 2**31 - 1),
        metavar="N",
        help="fixes every random choice, so that a run repeats (default: 0)",
    )


def add_cache(parser: argparse._ActionsContainer, what: str, subfolder: str) -> None:
    parser.add_argument(
        "--cache",
        default=True,
        metavar="DIR",
        help=f"where {what} are kept between runs (default: ~/.cache/fastmargin/{subfolder})",
    )
    parser.add_argument(
        "--no-cache", dest="cache", action="store_false", help="neither read nor write a cache"
    )


def add_settings(
    parser: argparse.ArgumentParser,
    title: str,
    kind: Any,
    but: Collection[str] = (),
    *,
    just: Collection[str] = (),
) -> argparse._ArgumentGroup:
    """An option for each field of a dataclass that `learning.settings` describes."""
    group = parser.add_argument_group(title)
    fields = [field for field in dataclasses.fields(kind) if field.name not in but]
    fields = [field for field in fields if field.name in just or not just]
    for field in fields:
        if field.name == "seed":
            add_seed(group)
            continue
        value_kind, meaning, choices = (field.metadata[k] for k in ("kind", "help", "choices"))
        unit = field.name.rpartition("_")[2]
        metavar = unit.upper() if unit in ("um", "um2", "mm", "px") else "N"
        group.add_argument(
            "--" + field.name.replace("_", "-"),
            type=str if value_kind is str else number(value_kind, *field.metadata["range"]),
            choices=choices,
            metavar=None if choices else "NAME" if value_kind is str else metavar,
            help=meaning if field.default is None else f"{meaning} (default: {field.default})",
        )
    add_check(parser, lambda arguments: kind(**only(arguments, *(each.name for each in fields))))
    return group


def add_threads(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--threads",
        type=number(int, 1, MAX_THREADS),
        metavar="N",
        help="CPU threads (default: all cores)",
    )


def add_computing(
    parser: argparse.ArgumentParser,
    precisions: Collection[str] = PRECISIONS,
    *,
    engine: bool = True,
) -> argparse._ArgumentGroup:
    group = parser.add_argument_group("computing")
    group.add_argument(
        "--device", type=_device, default="auto", help="cpu, cuda or cuda:N (default: auto)"
    )
    group.add_argument(
        "--precision",
        choices=precisions,
        default="auto",
        help="the networks' arithmetic; fp32 is the reference (default: auto)",
    )
    if engine:
        group.add_argument(
            "--engine",
            choices=ENGINES,
            default="auto",
            help="what runs the networks; torch is the plain one (default: auto)",
        )
    add_threads(group)
    return group


def add_scheduler(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--scheduler", metavar="ADDRESS", help="run on the workers of this Dask scheduler"
    )


def add_training_computing(parser: argparse.ArgumentParser) -> None:
    add_computing(parser, TRAINING_PRECISIONS, engine=False)


def _device(text: str) -> str:
    if not re.fullmatch(r"auto|cpu|cuda(:\d{1,2})?", text):
        raise argparse.ArgumentTypeError(f"must be auto, cpu, cuda or cuda:N, not {text!r}")
    return text


def computing(arguments: argparse.Namespace) -> dict[str, Any]:
    return only(arguments, "device", "precision", "engine", "threads", "gpu_memory_mb")


def add_classifier(parser: argparse.ArgumentParser, more: str = "") -> argparse._ArgumentGroup:
    add_model(parser, more=more)
    add_weights(parser, of_model=True)
    group = add_computing(parser)
    group.add_argument(
        "--gpu-memory-mb", type=number(int, 1), metavar="MB", help="the most GPU memory to use"
    )
    return group


def load_model(arguments: argparse.Namespace) -> "fm.Model":
    model = fm.Model.of(arguments.model)
    return model.with_weights(*arguments.weights) if arguments.weights else model


def open_classifier(arguments: argparse.Namespace) -> "fm.Classifier":
    model = load_model(arguments)
    return fm.Classifier(model, **computing(arguments))
