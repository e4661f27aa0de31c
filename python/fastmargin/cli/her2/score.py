"""Score H&E images or whole slides, tile by tile."""

import argparse
import contextlib
import functools
from collections.abc import Callable, Iterator

import fastmargin as fm
from fastmargin.cli import common


def add_arguments(parser: argparse.ArgumentParser, *, needs_output: bool = False) -> None:
    common.add_images(parser, "an H&E tile or whole slide")
    common.add_model(parser, "her2")
    common.add_report_output(parser, required=needs_output)
    common.add_channels(parser)
    common.add_pixel_size(parser)
    common.add_computing(parser)


def run(arguments: argparse.Namespace) -> int:
    model = fm.her2.Model.of(arguments.model)

    @contextlib.contextmanager
    def opened() -> Iterator[Callable[..., object]]:
        with fm.her2.Scorer(model, **common.computing(arguments)) as scorer:
            yield scorer.score

    return each_image(arguments, opened, explained=False)


def each_image(
    arguments: argparse.Namespace,
    opened: Callable[[], contextlib.AbstractContextManager[Callable[..., object]]],
    *,
    explained: bool,
) -> int:
    report = fm.report.her2
    require_room = functools.partial(report.require_room, explained=explained)

    def work(judge: Callable[..., object], image: str) -> None:
        found = judge(image, **common.reading(arguments))
        common.deliver(arguments, found, report.summarize, report.write_report)

    images = common.listed_images(arguments)
    return common.each_input(arguments, images, "images", require_room, opened, work)
