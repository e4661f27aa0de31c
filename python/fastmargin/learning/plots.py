"""Charts, as pictures. They use no pyplot, so they leave a host program's figures alone."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from fastmargin.learning.metrics import Roc, RocBand

# Okabe and Ito's, which stay apart without colour vision. The dashes do so in gray.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
_DASHES = ("-", "--", "-.", ":")


def new_axes(title: str, width_in: float = 4.2, height_in: float = 4.0) -> Axes:
    axes = Figure((width_in, height_in), dpi=150, layout="constrained").add_subplot()
    axes.set_title(title, parse_math=False)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def picture_of(axes: Axes) -> Image.Image:
    canvas = FigureCanvasAgg(axes.get_figure(root=True))
    canvas.draw()  # type: ignore[no-untyped-call]
    return Image.fromarray(np.asarray(canvas.buffer_rgba())[..., :3])  # type: ignore[no-untyped-call]


def roc_plot(curves: Mapping[str, Roc], title: str = "ROC") -> Image.Image:
    axes = new_axes(title)
    axes.plot((0, 1), (0, 1), color="#bbbbbb", linewidth=1)
    _lines(axes, {k: (c.false_positive_rate, c.true_positive_rate) for k, c in curves.items()})
    for curve, line in zip(curves.values(), axes.lines[1:], strict=True):
        if isinstance(curve, RocBand):
            low, high = np.clip(curve.true_positive_rate + np.outer((-1, 1), curve.sd), 0, 1)
            shade = line.get_color()
            axes.fill_between(curve.false_positive_rate, low, high, facecolor=shade, alpha=0.15)
    axes.set(xlabel="1 - specificity", ylabel="sensitivity", aspect="equal")
    axes.legend(loc="lower right", fontsize="small")
    return picture_of(axes)


def confusion_plot(
    matrix: Sequence[Sequence[int]], names: Sequence[str], title: str
) -> Image.Image:
    counts = np.array(matrix)
    shares = counts / np.maximum(1, counts.sum(1, keepdims=True))
    side_in = 1.4 + 0.75 * len(names)
    axes = new_axes(title, side_in, side_in)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for (row, col), count in np.ndenumerate(counts):
        ink = "white" if shares[row, col] > 0.55 else "black"
        axes.text(col, row, f"{count:,}", color=ink, ha="center", va="center")
    axes.set_xticks(range(len(names)), names, parse_math=False, fontsize="small")
    axes.set_yticks(
        range(len(names)), names, parse_math=False, fontsize="small", rotation=90, va="center"
    )
    axes.set(xlabel="predicted", ylabel="true")
    return picture_of(axes)


def learning_plot(curves: Mapping[str, Sequence[float]], title: str = "Loss") -> Image.Image:
    """Each curve has a value for each epoch."""
    axes = new_axes(title, height_in=3.2)
    _lines(axes, {name: (range(1, len(values) + 1), values) for name, values in curves.items()})
    axes.locator_params(axis="x", integer=True)
    axes.set(xlabel="epoch")
    axes.legend(fontsize="small")
    return picture_of(axes)


def _lines(axes: Axes, lines: Mapping[str, tuple[Sequence[float], Sequence[float]]]) -> None:
    for k, (name, (x, y)) in enumerate(lines.items()):
        style = {"color": COLOURS[k % len(COLOURS)], "linestyle": _DASHES[k % len(_DASHES)]}
        axes.plot(x, y, label=name, linewidth=1.8, **style)  # type: ignore[arg-type]
