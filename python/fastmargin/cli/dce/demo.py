"""Train and test all three models on a synthetic cohort."""

import argparse

import fastmargin as fm
from fastmargin.cli import common


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_demo(parser, "fastmargin-dce-demo", "190 MB of files")
    common.add_computing(parser)


def run(arguments: argparse.Namespace) -> None:
    common.note("Generating synthetic studies, and training narrow models on them...")
    demo, report = fm.dce.demo(arguments.output, **common.computing(arguments)), fm.report.dce
    summarize, write = report.summarize_evaluation, report.write_evaluation
    common.deliver(arguments, demo.evaluation, summarize, write, "synthetic-evaluation")
    for result, model in zip(demo.results, demo.models.values(), strict=True):
        common.remark(arguments, "")
        common.deliver(arguments, result, report.summarize, report.write_report)
        common.announce(arguments, "Model", model)
