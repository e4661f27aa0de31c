"""A comparison as text."""

from collections.abc import Callable, Iterator

from fastmargin.bench.comparison import Comparison
from fastmargin.bench.trial import P99_ROUNDS, Figures
from fastmargin.engines.plan import LOW_PRECISIONS
from fastmargin.report.wording import printable


def as_table(comparison: Comparison) -> str:
    ours = comparison.contenders[0]
    rows: dict[str, Callable[[Figures], str]] = {
        "": lambda f: f.name,
        "Arithmetic": lambda f: f"{f.engine} {f.precision}",
        "Patches": lambda f: f"{f.patches:,}",
        "Cold start": lambda f: _time(f.cold_start_s),
        "  the first time": lambda f: _time(f.first_start_s),
        "Rounds": lambda f: f"{f.rounds:,}",
        "Median": lambda f: _time(f.median_s),
        "  over fastmargin's": lambda f: f"{f.median_s / ours.median_s:.2f}×",
        "99th percentile": lambda f: _time(f.p99_s),
        "Slowest": lambda f: _time(f.slowest_s),
        "Slides/s": lambda f: _number(f.slides_per_s),
        "  with classify_many": lambda f: _number(f.many_slides_per_s),
        "Patches/s": lambda f: _number(f.patches_per_s),
        "Peak memory": lambda f: f"{f.peak_memory_mb:,} MiB",
    }
    if ours.peak_gpu_memory_mb is not None:
        rows["  on the GPU, in torch"] = lambda f: f"{f.peak_gpu_memory_mb:,} MiB"
    table = [
        f"{title:22}" + "".join(f"{cell(each):>17}" for each in comparison.contenders)
        for title, cell in rows.items()
    ]
    return "\n".join([*_setting(comparison), "", *table, "", *_notes(comparison)])


def _setting(comparison: Comparison) -> Iterator[str]:
    machine = comparison.machine
    on = f"{machine.processor}, {machine.isa}, {comparison.threads} of {machine.cores} threads"
    if comparison.device != "cpu":
        on = f"{machine.gpus[int(comparison.device.partition(':')[2])]}; {on}"
    slide = printable(comparison.slide or f"synthetic, {comparison.tissue:.0%} tissue")
    source = "host memory" if comparison.input == "array" else "the file"
    if comparison.input == "file" and comparison.slide is None:
        source = "a JPEG file"
    networks = f"{' and '.join(comparison.networks)}, from your model"
    if comparison.seeded:
        names = (name.partition(".")[0] for name in comparison.networks)
        networks = f"{' and '.join(names)}, with seeded weights, which take the real ones' time"
    yield f"Machine:  {on}"
    yield f"Software: {', '.join(f'{name} {v}' for name, v in machine.versions.items())}"
    yield f"Slide:    {slide}, {comparison.width} × {comparison.height} px, from {source}"
    yield f"Networks: {networks}"


def _notes(comparison: Comparison) -> Iterator[str]:
    ours = comparison.contenders[0]
    stages = (f"{name} {_time(s)}" for name, s in (ours.stages_s or {}).items() if s)
    yield "fastmargin's stages, which overlap and add up over threads:"
    yield f"  {', '.join(stages)}"
    if ours.rechecked:
        yield f"This slide is a close call: each round rechecked {ours.rechecked} patches in fp32."
    if any(each.p99_s is None for each in comparison.contenders):
        yield f"A 99th percentile needs {P99_ROUNDS} rounds; 1,000 make it steady. Use --rounds."
    if any(each.patches != ours.patches for each in comparison.contenders):
        yield "The patch counts differ: Plain resizes the slide, and Tuned drops its edge cells."
    if comparison.seeded and any(f.precision in LOW_PRECISIONS for f in comparison.contenders):
        yield "With your model, auto takes 8 bits only if they agreed with fp32 in training."
    yield from map(printable, comparison.absent)


def _time(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    return f"{_number(seconds)} s" if seconds >= 1 else f"{_number(1000 * seconds)} ms"


def _number(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"
