"""The `fastmargin` command. Commands import the library only when they run, so help is instant."""

import argparse
import gc
import io
import logging
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

import fastmargin
from fastmargin.cli import (
    bench,
    classify,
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
from fastmargin.cli.common import add_commands, complain


def program() -> NoReturn:
    """The entry point of a process of our own."""
    # torch's million objects are never garbage, yet searching them costs a second: while they are
    # imported, and again at exit.
    gc.set_threshold(200_000)
    status = main()
    gc.freeze()
    sys.exit(status)


def main(argv: Sequence[str] | None = None) -> int:
    """The exit status is 0 when all the work was done, whatever the verdicts."""
    parser = argparse.ArgumentParser(prog="fastmargin", description=fastmargin.__doc__)
    parser.add_argument("--version", action="version", version=f"%(prog)s {fastmargin.__version__}")
    main_job = classify, watch, worker, train, evaluate, pack, compile, demo
    add_commands(parser, *main_job, bench, doctor, oct, confocal, her2, dce)
    arguments = parser.parse_args(argv)

    logging.basicConfig(format="fastmargin: %(message)s")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)
    try:
        return int(arguments.run(arguments))
    except (fastmargin.FastMarginError, MemoryError) as error:
        complain(error)
        return 1
    except KeyboardInterrupt:
        print("fastmargin: interrupted", file=sys.stderr)
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or exit would flush again
        return 141
