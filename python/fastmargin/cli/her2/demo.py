"""Train on synthetic images, and score and explain an unseen synthetic slide."""

import argparse

import fastmargin as fm
from fastmargin.cli import common


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_demo(parser, "fastmargin-her2-demo", "70 MB of files")
    common.add_computing(parser)


def run(arguments: argparse.Namespace) -> None:
    common.note("Generating synthetic images, and training on them...")
    demo, report = fm.her2.demo(arguments.output, **common.computing(arguments)), fm.report.her2
    common.show_model(arguments, demo.model, demo.model_path, report.summarize_training)
    common.remark(arguments, "")
    common.deliver(arguments, demo.explanation, report.summarize, report.write_report)
    agreement = "\n{} of {} unseen synthetic tiles got the score drawn.".format(*demo.agreement)
    common.remark(arguments, agreement)
