"""What several commands share."""

import argparse
import contextlib
import json
import sys
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import fastmargin as fm


def add_commands(parser: argparse.ArgumentParser, *modules: ModuleType) -> None:
    """Each module is a command: its name, its docstring, `add_arguments` and `run`.

    One that only holds further commands has no `run`.
    """
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in modules:
        name, summary = module.__name__.rpartition(".")[2], module.__doc__
        options = commands.add_parser(name, help=summary, description=summary)
        module.add_arguments(options)
        options.set_defaults(run=getattr(module, "run", None))


def add_model_output(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", required=True, metavar="FILE", help="the .fmm to write")
    parser.add_argument("--overwrite", action="store_true", help="replace that file if it exists")


@contextlib.contextmanager
def resumable(arguments: argparse.Namespace) -> Iterator[str]:
    """Around training and saving a model: its checkpoints' folder, discarded only on success."""
    from fastmargin.io.atomic import require_writable

    require_writable(arguments.output, overwrite=arguments.overwrite)  # before torch is imported
    from fastmargin.learning.checkpoints import discard

    checkpoints = f"{arguments.output}.checkpoints"
    yield checkpoints
    discard(checkpoints)


def add_classifier_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-m", "--model", metavar="FILE", help="a .fmm file from `fastmargin train`")
    add_weights_option(parser)
    add_compute_options(parser).add_argument(
        "--gpu-memory-mb", type=int, metavar="N", help="the most GPU memory to use, in MiB"
    )


def add_weights_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--weights",
        action="append",
        default=[],
        metavar="FILE",
        help="a local copy of one of the model's networks, so that it is not fetched; repeatable",
    )


def open_classifier(arguments: argparse.Namespace) -> "fm.Classifier":
    from fastmargin.duv.model import Model

    model = Model.of(arguments.model)
    if arguments.weights:
        model = model.with_weights(*arguments.weights)
    return fm.Classifier(model, gpu_memory_mb=arguments.gpu_memory_mb, **compute_options(arguments))


def add_compute_options(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    group = parser.add_argument_group("computing")
    group.add_argument("--device", default="auto", help="auto (the default), cpu, cuda or cuda:N")
    group.add_argument(
        "--precision", default="auto", help="auto, fp32, int8, bf16 (CPU), or fp16 or fp8 (GPU)"
    )
    group.add_argument(
        "--engine", default="auto", help="auto, onednn, cudnn, tensorrt or torch (unfused)"
    )
    group.add_argument(
        "--threads", type=int, metavar="N", help="CPU threads; by default, all cores"
    )
    return group


def compute_options(arguments: argparse.Namespace) -> dict[str, Any]:
    return {key: getattr(arguments, key) for key in ("device", "precision", "engine", "threads")}


def add_training_compute_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("computing")
    group.add_argument("--device", default="auto", help="auto (the default), cpu, cuda or cuda:N")
    group.add_argument("--precision", default="auto", help="auto, fp32 or bf16")
    group.add_argument(
        "--threads", type=int, metavar="N", help="CPU threads; by default, all cores"
    )


def add_channels_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--channels",
        type=lambda text: [name.strip() for name in text.split(",")],
        metavar="R,G,B",
        help="the channels to use as red, green and blue, by name or number from 0, or none",
    )


def add_slide_options(parser: argparse.ArgumentParser) -> None:
    add_channels_option(parser)
    parser.add_argument(
        "--pixel-size-um",
        type=float,
        metavar="UM",
        help="the pixel size, in place of the files' own",
    )


def slide_options(arguments: argparse.Namespace) -> dict[str, Any]:
    return {"channels": arguments.channels, "pixel_size_um": arguments.pixel_size_um}


def show(result: "fm.Result", *, as_json: bool) -> None:
    from fastmargin.io.atomic import output_errors

    with output_errors("standard output"):
        print(json.dumps(result.to_dict()) if as_json else fm.report.summarize(result))


def complain(error: Exception, about: str | None = None) -> None:
    from fastmargin.report.wording import printable
    from fastmargin.service.failures import describe

    message = describe(error).message
    if about is not None and not message.startswith(about):
        message = f"{about}: {message}"
    lines = map(printable, message.split("\n  "))  # several problems come one to a line
    print("fastmargin: error:", "\n  ".join(lines), file=sys.stderr)


def announce(what: str, path: object, *, aside: bool = False) -> None:
    """Say where a file went; `aside` keeps it off standard output."""
    from fastmargin.report.wording import printable

    print(f"  {what}: {printable(str(path))}", file=sys.stderr if aside else sys.stdout)
