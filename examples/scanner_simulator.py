"""Play a slide as a scanner's tiles, and show the map filling in while it is scanned."""

import argparse
import math
import shutil
import sys
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

import fastmargin as fm

# In rising order of concern: where cells share a mark, the highest shows.
MARKS = (". ", "o ", "? ", "##")
EMPTY, BENIGN, UNSCANNED, MALIGNANT = range(4)
LEGEND = "## malignant   o benign   . no patch (yet)   ? not scanned"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("slide", nargs="?", help="an image file; by default a synthetic specimen")
    parser.add_argument("-m", "--model", required=True, help="such as `fastmargin demo` writes")
    parser.add_argument("--tile", type=positive, default=800, help="px a side (default: 800)")
    parser.add_argument("--rate", type=positive, default=4, help="tiles a second (default: 4)")
    parser.add_argument("--order", choices=("serpentine", "raster"), default="serpentine")
    arguments = parser.parse_args()

    with fm.Classifier(arguments.model) as classifier:
        image, pixel_size_um = load(arguments.slide)
        height, width, _ = image.shape
        side = arguments.tile
        places = list(route(height, width, side, serpentine=arguments.order == "serpentine"))
        scanned = np.zeros((math.ceil(height / side), math.ceil(width / side)), bool)
        screen = Screen()
        with classifier.start_scan(height, width, pixel_size_um=pixel_size_um) as scan:
            start = time.perf_counter()
            for count, (x, y) in enumerate(places):
                title = f"PROVISIONAL, not a verdict: {count} of {len(places)} tiles"
                screen.show(title, draw(scan.snapshot(), scanned, side))
                time.sleep(max(0, start + (count + 1) / arguments.rate - time.perf_counter()))
                last_tile = time.perf_counter()
                scan.add_tile(image[y : y + side, x : x + side], x, y)
                scanned[y // side, x // side] = True
            result = scan.finish()
            wait_ms = 1000 * (time.perf_counter() - last_tile)

    screen.show(f"FINAL: all {len(places)} tiles", draw(result, scanned, side), final=True)
    print(f"\n{fm.report.summarize(result, arguments.slide or 'synthetic specimen')}")
    print(f"From the last tile to the verdict: {wait_ms:,.0f} ms")


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def load(path: str | None) -> tuple[NDArray[Any], float | None]:
    if path is None:
        return fm.duv.synthetic_specimen(4800, 8000, tumour=0.3, seed=1), None
    with fm.open_slide(path) as slide:
        (whole,) = slide.bands([0, slide.height], threads=1)
        return whole.pixels, slide.pixel_size_um


def route(height: int, width: int, side: int, *, serpentine: bool) -> Iterator[tuple[int, int]]:
    for row, y in enumerate(range(0, height, side)):
        for x in range(0, width, side)[:: -1 if serpentine and row % 2 else 1]:
            yield x, y


def draw(found: "fm.Snapshot | fm.Result", scanned: NDArray[np.bool_], side: int) -> list[str]:
    """The map, reduced to fit the terminal."""
    rows, cols = found.grid_shape
    ys, xs = np.arange(rows) * found.height // rows, np.arange(cols) * found.width // cols
    cells = np.where(scanned[np.ix_(ys // side, xs // side)], EMPTY, UNSCANNED)
    patches = found.patches
    cells[patches.row, patches.col] = np.where(patches.malignant, MALIGNANT, BENIGN)

    room = shutil.get_terminal_size()
    step = math.ceil(max(rows / max(room.lines - 5, 1), 2 * cols / max(room.columns - 3, 2)))
    for axis, size in enumerate(found.grid_shape):
        cells = np.maximum.reduceat(cells, np.arange(0, size, step), axis)
    return ["  " + "".join(MARKS[cell] for cell in row) for row in cells]


class Screen:
    """Redraws in place on a terminal. Elsewhere it prints a frame a second."""

    def __init__(self) -> None:
        self._lines = 0
        self._next_s = 0.0

    def show(self, title: str, rows: list[str], *, final: bool = False) -> None:
        lines = [title, *rows, LEGEND]
        if sys.stdout.isatty():
            back_to_top = f"\x1b[{self._lines}F" if self._lines else ""
            print(back_to_top + "".join(f"{line}\x1b[K\n" for line in lines), end="", flush=True)
            self._lines = len(lines)
        elif final or time.monotonic() >= self._next_s:
            print(*lines, sep="\n", flush=True)
            self._next_s = time.monotonic() + 1


if __name__ == "__main__":
    try:
        main()
    except fm.FastMarginError as error:
        sys.exit(f"no verdict: {error}")
    except KeyboardInterrupt:
        sys.exit("no verdict: interrupted")
