"""The `fastmargin` command. Commands import the library only when they run, so help is instant."""

import argparse
import gc
import io
import logging
import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

import fastmargin
from fastmargin.cli import (
    bench,
    classify,
    common,
    compile,
    confocal,
    dce,
    demo,
    doctor,
    evaluate,
    her2,
    oct,
    pack,
    train,
    watch,
    worker,
)

_STATUSES = (
    "The exit status is 0 when all the work was done, whatever the verdicts; 1 when some failed; "
    "and 2 when the command line is wrong. With --json, standard output holds one JSON object a "
    "line, and nothing else."
)


class _Terminated(KeyboardInterrupt):
    """SIGTERM unwinds as Ctrl-C does, so that no partial file stays behind."""


def program() -> NoReturn:
    """The entry point of a process of our own."""
    # torch's million objects are never garbage, yet searching them costs a second: while they are
    # imported, and again at exit.
    gc.set_threshold(200_000)
    signal.signal(signal.SIGTERM, _terminate)
    if sys.argv[1:2] in (["classify"], ["watch"], ["worker"]):
        # Marked as absent, or xgboost spends 0.35 s on wrappers for it that these never use.
        sys.modules.setdefault("sklearn", None)  # type: ignore[arg-type]
    status = main()
    try:
        print(end="", flush=True)
    except OSError:  # already reported; Python would try again at exit, and complain
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    gc.freeze()
    sys.exit(status)


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and give its exit status."""
    logging.basicConfig(format="fastmargin: %(message)s")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)
    try:
        arguments = build_parser().parse_args(argv)
        for check in arguments.checks:
            check(arguments)
        return int(arguments.run(arguments) or 0)
    except KeyboardInterrupt as stop:
        common.note("fastmargin: interrupted")
        return 128 + (signal.SIGTERM if isinstance(stop, _Terminated) else signal.SIGINT)
    except BrokenPipeError:
        return 141
    except Exception as error:
        if sys.flags.dev_mode and not isinstance(error, fastmargin.FastMarginError):
            raise
        common.complain(error)
        return 2 if isinstance(error, common.UsageError) else 1


def build_parser() -> argparse.ArgumentParser:
    parser = common.Parser(prog="fastmargin", description=fastmargin.__doc__, epilog=_STATUSES)
    parser.add_argument("--version", action="version", version=f"%(prog)s {fastmargin.__version__}")
    parser.set_defaults(checks=())
    main_job = demo, classify, watch, worker, train, evaluate, pack, compile
    common.add_commands(parser, *main_job, bench, doctor, oct, confocal, her2, dce)
    return parser


def _terminate(*_: object) -> NoReturn:
    raise _Terminated
