"""fastmargin and its peers on one slide, with the same networks and trees."""

import dataclasses
import math
import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import fastmargin as fm
from fastmargin.bench import trial
from fastmargin.bench.machine import Machine, describe_machine
from fastmargin.bench.seeded import seeded_model
from fastmargin.bench.trial import Figures, Trial, TrialError, run_trial
from fastmargin.duv.model import Model
from fastmargin.duv.pipeline import lay_grid
from fastmargin.engines.plan import choose, low_precision_plans
from fastmargin.engines.torch_state import thread_count
from fastmargin.errors import InputError
from fastmargin.io.atomic import output_errors
from fastmargin.io.plain import document
from fastmargin.io.slides import Slide, open_slide
from fastmargin.io.slides.channels import ChannelChoice
from fastmargin.ops.arrays import whole_number

PEERS = ("Tuned", "Plain")
MIN_SIDE, MAX_SIDE = 400, 32_000  # of a generated slide; OpenCV reads at most 2³⁰ pixels
_SIDES = {"cpu": 4800, "cuda": 12_000}
_TISSUE = 0.65


@dataclass(frozen=True)
class Comparison:
    machine: Machine
    device: str
    threads: int
    slide: str | None  # None for a synthetic one
    height: int
    width: int
    tissue: float | None  # the share of a synthetic slide
    input: str  # "array" or "file"
    networks: tuple[str, str]
    seeded: bool  # the networks' weights
    contenders: tuple[Figures, ...]  # fastmargin first
    absent: tuple[str, ...]  # why a peer has no figures

    def to_dict(self) -> dict[str, Any]:
        return document(self)


def compare(
    slide: str | os.PathLike[str] | None = None,
    model: str | os.PathLike[str] | Model | None = None,
    *,
    size: tuple[int, int] | None = None,
    tissue: float | None = None,
    input: str | None = None,
    rounds: int | None = None,
    seconds: float = 10,
    peers: bool = True,
    channels: ChannelChoice | None = None,
    pixel_size_um: float | None = None,
    device: str = "auto",
    precision: str = "auto",
    engine: str = "auto",
    threads: int | None = None,
    gpu_memory_mb: int | None = None,
    on_step: Callable[[str], object] = lambda step: None,
) -> Comparison:
    """Time each in a fresh process, one after another.

    Args:
        slide: A file. By default a slide is generated, of `size` (height, width) and `tissue`.
        model: By default one is made from seeded weights, with no download.
        input: "array" starts from pixels in host memory, and "file" from the file or a JPEG. By
            default, a given slide is a file and a generated one an array.
        rounds: How many each contender runs; by default as many as fill `seconds`, and at least 3.
        on_step: Is told what comes next.
    """
    input = input or ("array" if slide is None else "file")
    _check(slide, size, tissue, input, rounds, seconds)
    place, count = choose(device, engine, precision).device, thread_count(threads)
    given = None if model is None else Model.of(model)
    source: Any = slide
    if slide is None:
        height, width = size or (_SIDES[place.type],) * 2
        tissue = _TISSUE if tissue is None else tissue
        source = fm.duv.synthetic_specimen(height, width, tumour=0.3, fill=tissue, seed=7)

    with (
        open_slide(source, channels=channels, pixel_size_um=pixel_size_um) as opened,
        tempfile.TemporaryDirectory(prefix="fastmargin-bench-") as scratch,
    ):
        folder = Path(scratch)
        if given is None:
            on_step("Making a model from seeded weights")
        used = given or seeded_model(folder, str(place), threads)
        with output_errors(folder):
            _write_model(used, folder)
            file = _write_slide(opened, input, folder, count)
        ours = Trial(
            name=trial.OURS,
            file=file,
            rounds=rounds,
            seconds=seconds,
            reading={"channels": file and channels, "pixel_size_um": opened.pixel_size_um},
            compute={
                "device": str(place),
                "precision": precision,
                "engine": engine,
                "threads": threads,
                "gpu_memory_mb": gpu_memory_mb,
            },
            networks=(used.settings.feature_network, used.settings.importance_network),
            patch_size=lay_grid(opened, used.settings)[1],
        )
        trials = [ours]
        # So few slides cannot earn int8 its place in auto, as a real cohort may.
        is_free = given is None and (precision, engine) == ("auto", "auto")
        if is_free and place.type == "cpu" and used.calibration and low_precision_plans(place):
            int8 = ours.compute | {"precision": "int8"}
            trials.append(dataclasses.replace(ours, name=f"{ours.name} int8", compute=int8))
        contenders, absent = _run_all(trials, folder, peers, on_step)
    return Comparison(
        machine=describe_machine(),
        device=str(place),
        threads=count,
        slide=opened.source,
        height=opened.height,
        width=opened.width,
        tissue=tissue,
        input=input,
        networks=ours.networks,
        seeded=given is None,
        contenders=tuple(contenders),
        absent=tuple(absent),
    )


def _check(
    slide: object,
    size: tuple[int, int] | None,
    tissue: float | None,
    input: str,
    rounds: int | None,
    seconds: float,
) -> None:
    if slide is not None and (size, tissue) != (None, None):
        raise InputError("the size and the tissue are for a generated slide, not for a given one")
    if size is not None and not all(MIN_SIDE <= side <= MAX_SIDE for side in size):
        raise InputError(f"each side must be from {MIN_SIDE} to {MAX_SIDE:,} px")
    if tissue is not None and not 0 < tissue <= 1:
        raise InputError(f"the tissue must be a share above 0 and up to 1 (100%), not {tissue:g}")
    if input not in ("array", "file"):
        raise InputError(f"the input must be array or file, not {input!r}")
    if rounds is not None:
        whole_number("rounds", rounds, least=1)
    if not 0 <= seconds < math.inf:
        raise InputError("the seconds must be finite, from 0")


def _write_model(model: Model, folder: Path) -> None:
    """The peers get plain files, so that they spend no time on our container and its hashes."""
    model.save(folder / trial.MODEL)
    features, importance = model.networks()
    (folder / trial.FEATURES).write_bytes(features.data)
    (folder / trial.IMPORTANCE).write_bytes(importance.data)
    (folder / trial.TREES).write_bytes(model.trees)


def _write_slide(slide: Slide, input: str, folder: Path, threads: int) -> str | None:
    """Gives the file to classify, or None for the array."""
    if input == "file" and slide.source:
        return slide.source
    if slide.height * slide.width > MAX_SIDE**2:
        raise InputError(f"{slide.source}: it is too large to time as an array; use input file")
    (band,) = slide.bands([0, slide.height], threads)
    if input == "array":
        np.save(folder / trial.PIXELS, np.ascontiguousarray(band.pixels))
        return None
    Image.fromarray(band.pixels).save(folder / "slide.jpg", quality=92)
    return str(folder / "slide.jpg")


def _run_all(
    ours: list[Trial], folder: Path, peers: bool, on_step: Callable[[str], object]
) -> tuple[list[Figures], list[str]]:
    def run(asked: Trial) -> Figures:
        on_step(f"Timing {asked.name}")
        return run_trial(asked, folder)

    contenders, absent = [run(each) for each in ours], []
    if not peers:
        return contenders, []
    if not contenders[0].patches:
        return contenders, ["The peers did not run: the slide has no cell with enough tissue."]
    if find_spec("cv2") is None:
        return contenders, ["The peers need OpenCV: pip install 'fastmargin[bench]'"]
    for name in PEERS:
        try:
            contenders.append(run(dataclasses.replace(ours[0], name=name)))
        except TrialError as error:
            absent.append(str(error))
    return contenders, absent
