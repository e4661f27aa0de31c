"""Train on a synthetic cohort, and classify two unseen specimens."""

import argparse

import fastmargin as fm
from fastmargin.cli import common


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_demo(parser, "fastmargin-oct-demo", "220 MB of files")
    common.add_computing(parser)


def run(arguments: argparse.Namespace) -> None:
    common.note("Generating synthetic specimens, and training on them...")
    demo, report = fm.oct.demo(arguments.output, **common.computing(arguments)), fm.report.oct
    common.show_model(arguments, demo.model, demo.model_path, report.summarize_training)
    for result in demo.results:
        common.remark(arguments, "")
        common.deliver(arguments, result, report.summarize, report.write_report)
    spacing = " ".join(f"{step:g}" for step in demo.model.scanner.voxel_um)
    common.remark(
        arguments,
        "\n{} of {} unseen synthetic sub-images got the class drawn.".format(*demo.agreement),
        f"Other commands read these volumes with: --voxel-um {spacing} --scale db --axes yxz",
    )
