"""Every command with a line that works, and the small synthetic files that the lines name."""

import functools
from dataclasses import dataclass

import numpy as np
from PIL import Image

import fastmargin as fm
from fastmargin.bench.seeded import write_seeded_weights
from fastmargin.cli import build_parser


@dataclass(frozen=True)
class Command:
    """In a line, @name is a file that `make` wrote."""

    name: str
    line: str = ""
    output: str | None = "out"
    listed: str = ""  # files that its table names
    runs: bool = True  # here, and quickly

    @property
    def pipeline(self):
        first = "nuclei" if "nuclei" in self.name else self.name.split()[0]
        return first if first in MAKERS else "duv"

    @property
    def named(self):
        return [word[1:] for word in self.line.split() if word.startswith("@")]

    def words(self, folder, outputs):
        line = [folder / word[1:] if word[0] == "@" else word for word in self.line.split()]
        output = ["-o", outputs / self.output] if self.output else []
        return [*self.name.split(), *map(str, line + output)]

    def __str__(self):
        return self.name.replace(" ", "-")


_CPU = "--device cpu --precision fp32 --threads 1"
_DUV = (
    f"@labels.csv {_CPU} --no-cache --patch-size 100 --folds 2 --feature-network test_resnet "
    "--importance-network test_resnet --feature-weights @net.safetensors "
    "--importance-weights @other.safetensors"
)
_NET = f"{_CPU} --network test_resnet --weights @net.safetensors --input-px 32 --epochs 1"
_SCAN = "--voxel-um {} {} {} --scale db --axes yxz"
_SPECIMEN, _PHANTOM = _SCAN.format(25.0, 25.0, 7.0), _SCAN.format(20, 20, 3.5)
_OCT = f"@labels.csv {_SPECIMEN} {_NET} --sub-image-mm 0.5 --depth-step-um 0 --method fixed"
_DCE = "@labels.csv --no-cache --slices 2 --region-px 32 --quarter-px 32"
_DCE_NET = f"{_DCE} {_CPU} --width 2 --epochs 1 --network cnn"
_IMAGE = f"@a.png -m @model.fmm {_CPU}"
_NUCLEI = f"@labels.csv {_CPU} --weights @model.fmm --epochs 1 --crop-px 64"

COMMANDS = [
    Command("classify", _IMAGE),
    Command("watch", f"@inbox -m @model.fmm {_CPU} --once --settle-s 0 --patience-s 0"),
    Command("worker", "-m @model.fmm", None, runs=False),
    Command("train", _DUV, "new.fmm", "a.png"),
    Command("evaluate", _DUV, listed="a.png"),
    Command("pack", "-m @model.fmm --weights @net.safetensors", "new.fmm"),
    Command("compile", "-m @model.fmm", None, runs=False),
    Command("bench", f"{_IMAGE} --no-peers --input array", None, runs=False),
    Command("doctor", output=None, runs=False),
    Command("oct attenuation", f"@0.npy {_PHANTOM} --calibration @system.json", "new.ome.tif"),
    Command("oct calibrate", f"--microspheres @0.npy --mirrors @1.npy {_PHANTOM}", "new.json"),
    Command("oct enface", f"@a.npy {_SPECIMEN}", "new.png"),
    Command("oct train", _OCT, "new.fmm", "a.npy mask.png"),
    Command("oct evaluate", f"{_OCT} --folds 3 --inputs oct", listed="a.npy mask.png"),
    Command("oct classify", f"@a.npy -m @model.fmm {_SPECIMEN} {_CPU}"),
    Command("confocal measure", "@a.tif --ducts @ducts.geojson"),
    Command("confocal classify", "@a.tif -m @model.fmm"),
    Command("confocal train", "@labels.csv --ducts skip", "new.fmm", "a.tif"),
    Command("confocal evaluate", "@labels.csv --ducts skip --folds 3", listed="a.tif"),
    Command("confocal tune", "@labels.csv --sweep delta=6", listed="a.tif"),
    Command("her2 train", f"@labels.csv {_NET}", "new.fmm", "a.png"),
    Command("her2 evaluate", f"@labels.csv -m @model.fmm {_CPU}", listed="a.png"),
    Command("her2 score", _IMAGE),
    Command("her2 explain", f"{_IMAGE} --layers layer2"),
    Command("her2 nuclei detect", _IMAGE),
    Command("her2 nuclei train", _NUCLEI, "new.fmm", "a.png mask.png"),
    Command("her2 nuclei evaluate", f"@labels.csv -m @model.fmm {_CPU}", None, "a.png mask.png"),
    Command("dce prepare", _DCE, None, "a.nii mask.nii"),
    Command("dce train", _DCE_NET, "new.fmm", "a.nii mask.nii"),
    Command("dce evaluate", f"{_DCE_NET} --folds 2", listed="a.nii mask.nii"),
    Command("dce predict", f"@a.nii --mask @mask.nii -m @model.fmm {_CPU}"),
    *(Command(f"{p} demo".strip(), runs=False) for p in ("", "oct", "confocal", "her2", "dce")),
]
BY_NAME = {command.name: command for command in COMMANDS}


@functools.cache
def parsers():
    """Each command's own, by name."""

    def walk(parser):
        if parser._subparsers is None:
            yield parser.prog.removeprefix("fastmargin "), parser
        else:
            for each in parser._subparsers._group_actions[0].choices.values():
                yield from walk(each)

    return dict(walk(build_parser()))


def make(pipeline, folder):
    write_seeded_weights("test_resnet", folder).rename(weights := folder / "net.safetensors")
    (folder / "other.safetensors").hardlink_to(weights)
    MAKERS[pipeline](folder)


def _adopt(table, *names):
    """Call it labels.csv, and the first files that it lists by these names."""
    header, first, *rest = table.read_text().splitlines()
    cells = first.split(",")
    files = [cell for cell in cells if (table.parent / cell).is_file()]
    for old, new in zip(files, names, strict=True):
        (table.parent / old).rename(table.parent / new)
        cells[cells.index(old)] = new
    table.unlink()
    table.with_name("labels.csv").write_text("\n".join([header, ",".join(cells), *rest]))


def _train(name, folder):
    arguments = build_parser().parse_args(BY_NAME[name].words(folder, folder))
    arguments.run(arguments)
    (folder / "new.fmm").rename(folder / "model.fmm")


def _duv(folder):
    rows = ["file,label,patient"]
    for seed, name in enumerate("abcd"):
        image = fm.duv.synthetic_specimen(400, 400, tumour=seed % 2, fill=1, seed=seed)
        Image.fromarray(image).save(folder / f"{name}.png", compress_level=1)
        rows.append(f"{name}.png,{('benign', 'malignant')[seed % 2]},P{seed}")
    (folder / "labels.csv").write_text("\n".join(rows))
    (folder / "inbox").mkdir()
    (folder / "inbox/a.png").hardlink_to(folder / "a.png")
    _train("train", folder)


def _oct(folder):
    from fastmargin.oct.tissue import synthetic
    from tests.oct.test_calibration import MIRRORS, SYSTEM, suspension

    for number, scan in enumerate([suspension(), np.concatenate(MIRRORS)]):
        np.save(folder / f"{number}.npy", 10 * np.log10(scan))
    SYSTEM.save(folder / "system.json")
    _adopt(synthetic.write_cohort(folder, 3, (160, 160)), "a.npy", "mask.png")
    _train("oct train", folder)


def _confocal(folder):
    from fastmargin.confocal import synthetic
    from fastmargin.confocal.model import PUBLISHED

    _adopt(synthetic.write_cohort(folder, patients=3), "a.tif")
    ring = "[[100, 100], [200, 100], [200, 200], [100, 200], [100, 100]]"
    (folder / "ducts.geojson").write_text(
        '{"type": "Feature", "properties": {"classification": {"name": "duct"}}, '
        f'"geometry": {{"type": "Polygon", "coordinates": [{ring}]}}}}'
    )
    PUBLISHED.save(folder / "model.fmm")


def _her2(folder):
    from fastmargin.her2 import synthetic

    _adopt(synthetic.write_cohort(folder, 3, 1), "a.png")
    _train("her2 train", folder)


def _nuclei(folder):
    from tests.her2.nuclei.made import dark_disc_model, discs

    rows = ["file,mask,patient"]
    for seed in range(4):
        image, labels, _ = discs(96, 96, seed)
        Image.fromarray(image).save(folder / f"{seed}.png")
        Image.fromarray(labels).save(folder / f"{seed}-mask.png")
        rows.append(f"{seed}.png,{seed}-mask.png,P{seed}")
    (folder / "all.csv").write_text("\n".join(rows))
    _adopt(folder / "all.csv", "a.png", "mask.png")
    dark_disc_model().save(folder / "model.fmm")


def _dce(folder):
    from fastmargin.dce import synthetic

    _adopt(synthetic.write_cohort(folder, 10), "a.nii", "mask.nii")
    _train("dce train", folder)


MAKERS = {
    "duv": _duv,
    "oct": _oct,
    "confocal": _confocal,
    "her2": _her2,
    "nuclei": _nuclei,
    "dce": _dce,
}
