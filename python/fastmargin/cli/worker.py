"""Serve another program, with JSON lines on standard input and output."""

import argparse
import os
import sys

from fastmargin.cli import common


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_classifier(parser)


def run(arguments: argparse.Namespace) -> None:
    # Before any native library is loaded: from here on, what one prints goes to standard error.
    with os.fdopen(os.dup(1), "wb") as replies:
        os.dup2(2, 1)
        from fastmargin.service.worker import serve

        serve(lambda: common.open_classifier(arguments), sys.stdin.buffer, replies)
