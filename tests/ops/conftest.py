import numpy as np
import pytest

from fastmargin import ops

BACK_ENDS = [
    *ops.supported_isas(),
    "torch",
    pytest.param("torch-cuda", marks=pytest.mark.gpu),
    pytest.param("cupy", marks=pytest.mark.gpu),
]


@pytest.fixture(params=BACK_ENDS)
def place(request):
    """Puts a NumPy array on each back end in turn."""
    name = request.param
    if name == "cupy":
        yield pytest.importorskip("cupy").asarray
    elif name.startswith("torch"):
        import torch

        yield lambda array: torch.tensor(
            np.array(array), device="cpu" if name == "torch" else "cuda"
        )
    else:
        before = ops.active_isa()
        ops.set_isa(name)
        yield np.asarray
        ops.set_isa(before)
