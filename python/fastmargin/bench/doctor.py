"""What this installation has, whether it computes correctly, and how to get what it lacks.

Libraries are imported inside the checks, so that a broken one is a finding like any other.
"""

import functools
import importlib.util
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import fastmargin as fm

# Each extra's purpose, and the modules that it installs.
EXTRAS = {
    "bench": ("the peers of fastmargin bench", "cv2"),
    "cluster": ("--scheduler", "distributed"),
    "confocal": ("fastmargin confocal", "cv2", "skimage"),
    "czi": ("CZI files", "pylibCZIrw"),
    "dce": ("fastmargin dce", "nibabel", "nrrd", "pydicom"),
    "dicom": ("DICOM files", "pydicom"),
    "her2": ("StarDist's published weights", "h5py"),
    "oct": ("HDF5, NIfTI and NRRD volumes", "h5py", "isal", "nibabel", "nrrd"),
    "tensorrt": ("the TensorRT engine", "onnx", "onnxscript", "tensorrt"),
    "tensorrt-rtx": ("TensorRT on RTX GPUs", "onnx", "onnxscript", "tensorrt_rtx"),
}
_ENGINES = {
    "cpu": {"torch": ("fp32",), "onednn": ("fp32", "bf16", "int8")},
    "cuda": {"torch": ("fp32",), "cudnn": ("fp32", "fp16"), "tensorrt": ("fp16", "int8", "fp8")},
}
_NETWORK = "resnet18"  # small, so that even TensorRT builds it quickly


@dataclass(frozen=True)
class Finding:
    section: str
    name: str
    status: Literal["info", "ok", "missing", "failed"]
    detail: str  # of what is missing, it says why, and how to get it where that can be done


def examine() -> Iterator[Finding]:
    """Downloads nothing. Call it while no other thread uses fastmargin."""
    for section, findings in (
        ("build", _build),
        ("kernels", _kernels),
        ("gpu", _gpu),
        ("engines", _engines),
        ("xgboost", _xgboost),
        ("files", _files),
        ("extras", _extras),
    ):
        try:
            yield from findings()
        except Exception as error:
            yield _failure(section, "set-up", error)


def _check(section: str, name: str, check: Callable[[], str | None]) -> Finding:
    try:
        return Finding(section, name, "ok", check() or "")
    except Exception as error:
        return _failure(section, name, error)


def _failure(section: str, name: str, error: Exception) -> Finding:
    detail = str(error) if isinstance(error, fm.FastMarginError) else repr(error)
    if isinstance(error, ImportError) and not isinstance(error, fm.FastMarginError):
        detail += "; reinstall the package that it names"
    return Finding(section, name, "failed", detail)


def _build() -> Iterator[Finding]:
    from fastmargin.bench.machine import describe_machine

    machine = describe_machine()
    facts = {
        **machine.versions,
        "python": machine.python,
        "system": machine.system,
        "processor": f"{machine.processor}, {machine.cores} logical cores",
        "memory": f"{machine.memory_mb:,} MiB",
    }
    yield from (Finding("build", name, "info", fact) for name, fact in facts.items())


def _kernels() -> Iterator[Finding]:
    from fastmargin.engines.kernel_check import check_isa

    def compare(isa: str) -> str:
        check_isa(isa)
        return "equals the baseline, bit for bit"

    yield Finding("kernels", "in use", "info", fm.ops.active_isa())
    for isa in fm.ops.supported_isas():
        if isa != "baseline":
            yield _check("kernels", isa, functools.partial(compare, isa))
    if fm.ops.WITH_CUDA:
        yield Finding("kernels", "cuda", "info", "built")
    else:
        yield Finding("kernels", "cuda", "missing", "reinstall fastmargin with nvcc on the PATH")


def _gpu() -> Iterator[Finding]:
    import torch

    from fastmargin.bench.machine import describe_machine
    from fastmargin.engines.kernel_check import check_kernels
    from fastmargin.engines.plan import choose

    if torch.version.cuda is None:
        yield Finding("gpu", "torch", "missing", "built without CUDA; install a CUDA build of it")
        return
    yield Finding("gpu", "torch", "info", f"built for CUDA {torch.version.cuda}")
    if not (gpus := describe_machine().gpus):
        advice = f"an NVIDIA GPU needs a driver for CUDA {torch.version.cuda}; see nvidia-smi"
        yield Finding("gpu", "device", "missing", f"torch finds none; {advice}")
    for index, gpu in enumerate(gpus):
        name = f"cuda:{index}"
        yield Finding("gpu", name, "info", gpu)
        try:
            device = choose(name, "auto", "auto").device
        except fm.DeviceError as error:
            yield Finding("gpu", f"{name} kernels", "missing", str(error))
        else:
            yield _check("gpu", f"{name} kernels", functools.partial(check_kernels, device))


def _engines() -> Iterator[Finding]:
    import numpy as np
    import safetensors.torch

    from fastmargin.bench.seeded import seeded_network
    from fastmargin.duv.backends import calibrate, open_backend
    from fastmargin.engines.plan import LOW_PRECISIONS, Plan, choose
    from fastmargin.networks.weights import Weights

    default = choose("auto", "auto", "auto")
    yield Finding(
        "engines", "auto", "info", f"{default.device} {default.engine} {default.precision}"
    )
    state = seeded_network(_NETWORK).state_dict()
    weights = Weights.of_bytes(_NETWORK, safetensors.torch.save(state))

    def start(plan: Plan) -> str:
        calibration = None
        if plan.precision in LOW_PRECISIONS:
            image = fm.duv.synthetic_specimen(400, 1600, tumour=0.5, fill=1)
            patches = fm.ops.gather_patches(image, [(0, x, 400, 400) for x in range(0, 1600, 400)])
            calibration = calibrate(weights, np.asarray(patches), 1)
        backend = open_backend(plan, 1, weights, weights, calibration=calibration)
        backend.close()
        return f"differs from plain torch by {backend.features.error:.1g}"

    for device in dict.fromkeys(("cpu", default.device.type)):
        for engine, precisions in _ENGINES[device].items():
            for precision in precisions:
                name = f"{device} {engine} {precision}"
                try:
                    plan = choose(device, engine, precision)
                except fm.DeviceError as error:
                    yield Finding("engines", name, "missing", str(error))
                else:
                    yield _check("engines", name, functools.partial(start, plan))


def _xgboost() -> Iterator[Finding]:
    import numpy as np
    import xgboost

    from fastmargin.engines.plan import choose
    from fastmargin.learning.trees import Trees, fit_trees, trees_device

    def learn(device: str) -> str:
        features = np.random.default_rng(0).random((200, 4), np.float32)
        positive = features[:, 0] > 0.5
        trees = Trees(fit_trees(features, positive, threads=1, device=device), device)
        probability = trees(features)
        if ((probability > 0.5) != positive).any():
            raise fm.ComputeError("self-check failed: the trees did not learn a simple rule")
        return "its trees learn a simple rule"

    if xgboost.build_info()["USE_CUDA"]:
        yield Finding("xgboost", "cuda", "info", "built; trees on a GPU also need CuPy")
    else:
        advice = "pip uninstall xgboost-cpu, then pip install --no-deps xgboost, and CuPy"
        yield Finding("xgboost", "cuda", "missing", f"for trees on a GPU: {advice}")
    for device in dict.fromkeys(("cpu", trees_device(choose("auto", "auto", "auto").device))):
        yield _check("xgboost", device, functools.partial(learn, device))


def _files() -> Iterator[Finding]:
    import numpy as np
    from PIL import Image

    image = fm.duv.synthetic_specimen(96, 128, fill=1)

    def read(path: Path) -> str:
        Image.fromarray(image).save(path)
        with fm.open_slide(path) as slide, Image.open(path) as expected:
            (band,) = slide.bands([0, slide.height], 1)
            # JPEG decoders may upsample colour differently.
            allowed = 2 if path.suffix == ".jpeg" else 0
            if np.abs(band.pixels - np.asarray(expected, float)).mean() > allowed:
                raise fm.ComputeError("self-check failed: it reads other pixels than Pillow does")
        return "reads as Pillow does"

    with tempfile.TemporaryDirectory(prefix="fastmargin-doctor-") as folder:
        for kind in ("jpeg", "png", "tiff", "bmp"):
            yield _check("files", kind, functools.partial(read, Path(folder, f"slide.{kind}")))


def _extras() -> Iterator[Finding]:
    import torch

    cuda = "cuda12" if (torch.version.cuda or "").startswith("12") else "cuda13"
    for extra, (purpose, *modules) in {
        **EXTRAS,
        cuda: ("CuPy arrays, and trees on a GPU", "cupy"),
    }.items():
        if all(map(importlib.util.find_spec, modules)):
            yield Finding("extras", extra, "info", "installed")
        else:
            advice = f"for {purpose}: pip install 'fastmargin[{extra}]'"
            yield Finding("extras", extra, "missing", advice)
