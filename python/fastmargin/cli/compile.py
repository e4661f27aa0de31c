"""Build a model's TensorRT engines for this GPU, and make engine auto use the fastest."""

import argparse
import dataclasses
import json

from fastmargin.cli import common


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-m", "--model", metavar="FILE", help="a .fmm file from `fastmargin train`")
    common.add_weights_option(parser)
    parser.add_argument("--device", default="auto", help="auto (the default), cuda or cuda:N")
    parser.add_argument(
        "--precision", default="auto", help="the one you will use: auto, fp32, fp16, int8 or fp8"
    )
    parser.add_argument("--json", action="store_true", help="print a JSON object for each engine")


def run(arguments: argparse.Namespace) -> int:
    from fastmargin.duv.compiling import compile_engines
    from fastmargin.duv.model import Model

    model = Model.of(arguments.model).with_weights(*arguments.weights)
    trials = compile_engines(model, arguments.device, arguments.precision)
    width = max(len(trial.network) for trial in trials)
    for trial in trials:
        if arguments.json:
            print(json.dumps(dataclasses.asdict(trial)))
            continue
        outcome = f"failed: {trial.failure}"
        if trial.failure is None:
            outcome = f"{trial.images_per_s:9,.0f} images/s  error {trial.error:.1e}"
        mark = "  chosen" if trial.chosen else ""
        print(f"{trial.network:{width}}  {trial.engine:8} {trial.precision:4}  {outcome}{mark}")
    return int(any(trial.failure for trial in trials))
