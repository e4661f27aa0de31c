"""Values that the parser takes, and that no input could suit."""

import pytest

from tests.cli.catalogue import BY_NAME
from tests.cli.harness import results_under

_CASES = [
    ("classify", "--channels 0,1,7", "no channel"),
    ("classify", "--precision int8 --engine torch", "int8"),
    ("train", "--tune 0", "sensitivity"),
    ("train", "--feature-network none-such", "none-such"),
    ("evaluate", "--folds 1000", "folds"),
    ("oct attenuation", "--window-um 0", "window"),
    ("oct attenuation", "--window-um 1e300", "window"),
    ("oct attenuation", "--noise-db 1e300", "noise"),
    ("oct attenuation", "--axes yyz", "axes"),
    ("oct enface", "--voxel-um 1e300 1e300 1e300", "voxel"),
    ("oct classify", "--voxel-um 0.001 0.001 0.001", "a.npy"),
    ("oct evaluate", "--folds 1000", "folds"),
    ("confocal classify", "--pixel-size-um 1000", "pixel"),
    ("confocal measure", "--min-area 600", "max_area"),
    ("confocal evaluate", "--folds 1000", "folds"),
    ("confocal tune", "--sweep delta=nan", "delta"),
    ("confocal tune", "--sweep delta=inf,0", "delta"),
    ("confocal tune", "--sweep none=1", "none"),
    ("her2 train", "--classes 0", "classes"),
    ("her2 score", "--pixel-size-um 1000", "pixel"),
    ("her2 explain", "--at 99 99", "tile"),
    ("her2 explain", "--target 9+", "9+"),
    ("her2 explain", "--layers none", "none"),
    ("her2 nuclei detect", "--pixel-size-um 1000 --model-pixel-um 0.05", "pixel"),
    ("her2 nuclei train", "--crop-px 50", "multiple of 16"),
    ("dce evaluate", "--folds 1000", "folds"),
    ("dce predict", "--centre-mm 1e300", "centre"),
    ("dce predict", "--segment 0", "segment"),
]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "options", "cause"),
    [(BY_NAME[name], *rest) for name, *rest in _CASES],
    ids=[f"{name} {options}" for name, options, _ in _CASES],
)
def test_an_unusable_value_is_named(command, options, cause, inputs, outputs, here):
    ended = here(*command.words(inputs, outputs), *options.split())
    ended.require_one_error(cause)
    assert (ended.out, results_under(outputs)) == ("", [])
