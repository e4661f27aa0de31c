from collections.abc import Callable, Sequence
from typing import TypeAlias

_Capsule: TypeAlias = object  # of a versioned DLPack tensor
_Pair: TypeAlias = tuple[int, int]
_MserSettings: TypeAlias = tuple[int, int, int, float, float]

WITH_CUDA: bool
TEXTURE_SUMS: int
MAX_PATCH_SIDE: int

def supported_isas() -> list[str]: ...
def active_isa() -> str: ...
def set_isa(name: str) -> None: ...
def return_freed_memory() -> None: ...
def cell_count(length: int, patch_size: int) -> int: ...
def edges(length: int, parts: int) -> list[int]: ...
def scan(
    window: _Capsule,
    bgr: bool,
    white_level: int,
    origin: _Pair,
    size: _Pair,
    patch_size: int,
    threshold: int,
    counts: _Capsule,
    sums: _Capsule | None,
    levels: _Capsule | None,
    sign: int,
    threads: int,
    stream: int,
) -> None: ...
def texture(
    window: _Capsule,
    bgr: bool,
    white_level: int,
    origin: _Pair,
    size: _Pair,
    patch_size: int,
    threshold: int,
    step_px: float,
    sums: _Capsule,
    sign: int,
    threads: int,
    stream: int,
) -> None: ...
def gather(
    image: _Capsule,
    bgr: bool,
    white_level: int,
    boxes: _Capsule,
    mean: Sequence[float],
    std: Sequence[float],
    out: _Capsule,
    threads: int,
    stream: int,
) -> None: ...
def region_means(
    heat: _Capsule,
    size: _Pair,
    patch_size: int,
    threshold: float,
    means: _Capsule,
    important: _Capsule,
    threads: int,
    stream: int,
) -> None: ...
def relu_max_pool(maps: _Capsule, out: _Capsule, threads: int, stream: int) -> None: ...
def copy_image(image: _Capsule, bgr: bool, out: _Capsule, threads: int) -> None: ...
def smoothing_reach(voxel_um: float) -> int: ...
def attenuation_workspace(rows: int, width: int, depth: int) -> int: ...
def attenuation(
    volume: _Capsule,
    decibels: bool,
    voxel_um: Sequence[float],
    noise: float,
    first_row: int,
    rows: int,
    method: str,
    refractive_index: float,
    window_um: float,
    sensitivity: _Capsule | None,
    surface: _Capsule,
    mu: _Capsule | None,
    range_um: _Capsule | None,
    r_squared: _Capsule | None,
    en_face: tuple[Sequence[float], float, _Capsule, _Capsule] | None,
    workspace: _Capsule | None,
    threads: int,
    stream: int,
) -> None: ...
def mser(
    gray: _Capsule,
    dark: bool,
    settings: _MserSettings,
    mask: _Capsule,
    make_table: Callable[[int], _Capsule],
    threads: int,
    stream: int,
) -> None: ...
def component_tree(gray: _Capsule, dark: bool, threads: int, stream: int) -> object: ...
def tree_mser(
    tree: object,
    settings: _MserSettings,
    mask: _Capsule,
    make_table: Callable[[int], _Capsule],
    threads: int,
    stream: int,
) -> None: ...
def suppress(
    origins: _Capsule, rays: _Capsule, overlap: float, open_from_y: float, fates: _Capsule
) -> None: ...
