"""What each page's examples take for granted: small synthetic files, and a few variables.

Each function writes into the working folder, and gives the variables.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import scipy.io
import shapely
import tifffile
from PIL import Image

import fastmargin as fm
from fastmargin.confocal import synthetic as sites
from fastmargin.dce import synthetic as studies
from fastmargin.her2 import synthetic as drawings
from fastmargin.oct.tissue import synthetic as specimens
from tests.dce.studies import write_itk
from tests.her2.nuclei.made import discs
from tests.io.volumes.writers import thorlabs
from tests.oct.test_calibration import MIRRORS, suspension


def deep_uv(cohort):
    """The cohort's slides, with its table under each name that an example gives one."""
    shutil.copytree(cohort.parent, "slides", ignore=shutil.ignore_patterns("*.csv", "*.fmm"))
    header, *rows = cohort.read_text().splitlines()
    for name, kept in {"labels": rows, "set-aside": rows[:1], "more": rows[:1]}.items():
        _table(name, header, [f"slides/{row}" for row in kept])
    image = fm.duv.synthetic_specimen(800, 900, tumour=0.5, seed=50)
    for name in "surface.jpg", "surface.tif":
        Image.fromarray(image).save(name)
    shutil.copy(cohort.with_name("margin.fmm"), ".")
    Path("001.geojson").write_text(json.dumps(shapely.box(400, 0, 700, 300).__geo_interface__))
    scipy.io.savemat("scan.mat", {"scan": np.full((40, 20, 36), 30, np.float32)})
    return {
        "image": image,
        "pixels": image,
        "images": [image, "surface.jpg"],
        "height": 800,
        "width": 900,
        "scanner": [(image[y : y + 400], 0, y) for y in (0, 400)],
        "draw": lambda snapshot: None,
        "heat": np.eye(7, dtype=np.float32),
        "gray": sites.synthetic_site("invasive")[:200, :200],
    }


def oct_():
    scans = {"spheres": suspension(), "specimen": suspension(top=200)}
    scans |= {f"m{number}": mirror for number, mirror in enumerate(MIRRORS[::2], 1)}
    for name, intensity in scans.items():
        thorlabs(f"{name}.oct", 10 * np.log10(intensity))
    for number in range(10):
        volume, mask = specimens.synthetic_specimen((60, 120), voxel_um=(20, 10, 7), seed=number)
        thorlabs(f"{number}.oct", volume.repeat(2, axis=2))
        Image.fromarray(mask).save(f"{number}.png")
    _table("labels", "file,outlines,patient", [f"{n}.oct,{n}.png,P{n}" for n in range(10)])
    shutil.copy("0.oct", "scan.oct")


def confocal():
    sites.write_cohort(Path()).rename("sites.csv")
    tifffile.imwrite("mosaic.tif", sites.synthetic_mosaic([["duct", "invasive"]]))


def her2(weights):
    for number in range(20):
        split, score = "test" if number < 4 else "train", number % 4
        path = Path("BCI_dataset", "HE", split, f"{number:05}_{split}_{fm.her2.SCORES[score]}.png")
        path.parent.mkdir(parents=True, exist_ok=True)
        drawings.write_image(path, drawings.synthetic_tile(score, number))
    per_cm = 4e4 / drawings.PIXEL_UM
    slide = drawings.synthetic_slide(("3",)).repeat(4, axis=0).repeat(4, axis=1)
    tifffile.imwrite("slide.svs", slide, resolution=(per_cm, per_cm), resolutionunit="CENTIMETER")
    Path("weights").mkdir()
    for name in "xception", "weights/legacy_xception.tf_in1k":
        shutil.copy(weights, f"{name}.safetensors")

    classes = "benign", "malignant"
    for number in range(20):
        drawings.write_image(Path(f"own-{number}.png"), drawings.synthetic_tile(number % 2, number))
    rows = [f"own-{n}.png,{classes[n % 2]},P{n // 2}" for n in range(20)]
    _table("labels", "file,label,patient", rows)

    for number in range(5):
        image, labels, _ = discs(96, 96, number)
        Image.fromarray(image).save(f"{number}.png")
        Image.fromarray(labels).save(f"{number}-mask.png")
    rows = [f"{n}.png,{n}-mask.png,P{n}" for n in range(5)]
    _table("masks", "file,mask,patient", rows[1:])
    _table("masks-set-aside", "file,mask,patient", rows[:1])
    shutil.copy("0.png", "tile.png")


def dce():
    header, *rows = studies.write_cohort(".", 12, tested=4).read_text().splitlines()
    _table("cases", header, rows)
    _table("new-cases", header, rows[-1:])
    study = studies.synthetic_study("upgraded", "left", 100)
    Path("exam").mkdir()
    for number, phase in enumerate(study.phases):
        write_itk(Path("exam", f"phase{number}.nii"), phase, study.grid)
    write_itk(Path("lesion.seg.nrrd"), study.mask, study.grid)


def _table(name, header, rows):
    Path(f"{name}.csv").write_text("\n".join([header, *rows]))
